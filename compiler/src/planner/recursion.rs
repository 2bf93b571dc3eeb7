//! Plans a recursion: one kernel, in which a fixed number of *workers* take lanes one after another and run the
//! automaton on each.
//!
//! A worker takes its frames from an arena, a chunk at a time, so a deep lane costs memory only where it runs. A launch
//! takes a bounded number of turns, after which each worker parks its registers for the next. The runtime launches
//! again until all lanes are finished, and grows the arena when a worker finds it empty: see [`Recursion`].
//!
//! A turn passes every block in order and runs those that it is at. So a forward jump costs no turn, and the work-items
//! of a GPU meet again at each block.

use std::collections::BTreeSet;

use super::Planner;
use crate::{
    automaton::{Automaton, Exit, Instruction, MAX_DEPTH, Operand, Register, Source, too_deep},
    error::{ErrorKind, Report, Result},
    fuse::Routine,
    graph::{ArrayType, Body, DType, Graph, Pointwise, Scalar},
    kernel::{Expr, ExprKind, Kernel, Role, Var, Variable},
    plan::{Action, Argument, Buffer, BufferId, Launch, Origin, Recursion},
    target::Processor,
};

/// The frames in a chunk of the arena.
const FRAMES: usize = 32;
/// The words that a worker parks before its registers.
const PARKED_PLACE: usize = 5;

impl Planner<'_> {
    pub(super) fn recursion(&mut self, graph: &Graph, routine: &Routine, lanes: &[usize], body: &Body) -> Result<()> {
        let (node, count) = (&graph[routine.node], lanes.iter().product::<usize>());
        if i32::try_from(count).is_err() {
            let report = Report::new(ErrorKind::Trace, "a recursion runs for at most 2^31 - 1 rows");
            return Err(report.with_label(node.site, format!("this runs for {count}")).into());
        }
        let automaton = Automaton::of(body, node.site)?;
        let operands = node.operands.iter().zip(&routine.operands).map(|(&id, &buffer)| (&graph[id].ty, buffer));
        let too_deep = self.faults.number(too_deep(node.site));
        let mut writer = Writer::new(self, &automaton, lanes, operands.collect());
        let (text, frame_words, parked_words) = writer.kernel(routine, too_deep);
        let mut arguments: Vec<_> = writer.parameters.into_iter().map(|(_, argument)| argument).collect();

        // A launch runs for some hundredths of a second.
        let (group_size, units) = (self.machine.group_size().min(64), self.machine.compute_units);
        let (workers, instructions) = match self.machine.processor {
            Processor::Cpu => (units.min(count), 1 << 27),
            Processor::Gpu => ((256 * units).min(count), 1 << 20),
        };
        let turn: usize = automaton.blocks.iter().map(|block| block.instructions.len() + 4).sum();
        let chunk_words = FRAMES * frame_words + 2;
        let mut words = |len| self.temporary(ArrayType::new(DType::U32, &[len]));
        let (finished, control) = (words(count.div_ceil(4)), words(Recursion::CONTROL_WORDS));
        let (parked, arena) = (words(workers * parked_words), words((workers + 64) * chunk_words));
        arguments.extend([count, instructions / turn + 1].map(|number| Argument::Scalar(Scalar::new(number as u32))));
        arguments.extend([finished, control, parked, arena].map(Argument::Buffer));
        arguments.push(Argument::Status);

        let kernel = self.emitter.add_text("recurse", group_size, text, &[node.site]);
        let footprint = self.indivisible(&arguments, node.site);
        let launch =
            Launch { kernel, arguments, groups: workers.div_ceil(group_size), group_size, footprint, tunable: None };
        let (chunk_bytes, deepest) = (4 * chunk_words, (MAX_DEPTH as usize).div_ceil(FRAMES));
        self.push(Action::Recursion(Box::new(Recursion {
            launch,
            finished,
            control,
            parked,
            arena,
            workers,
            chunk_bytes,
            deepest,
        })));
        Ok(())
    }
}

/// Fills the holes of `recursion.cl`.
struct Writer<'w, 'p> {
    planner: &'w mut Planner<'p>,
    automaton: &'w Automaton,
    lanes: &'w [usize],
    operands: Vec<(&'w ArrayType, BufferId)>,
    /// Its variables are the registers, then the sizes.
    names: Kernel,
    /// The registers that hold a value from one block to another.
    lasting: BTreeSet<Register>,
    parameters: Vec<(String, Argument)>,
}

impl<'w, 'p> Writer<'w, 'p> {
    fn new(
        planner: &'w mut Planner<'p>,
        automaton: &'w Automaton,
        lanes: &'w [usize],
        operands: Vec<(&'w ArrayType, BufferId)>,
    ) -> Self {
        let register = |(number, &dtype): (usize, &DType)| Variable {
            name: format!("r{number}"),
            ty: dtype.into(),
            role: Role::Value,
        };
        let variables = automaton.registers.iter().enumerate().map(register).collect();
        let lasting =
            automaton.blocks.iter().flat_map(|block| &block.needs).chain(&automaton.answers).copied().collect();
        Writer {
            planner,
            automaton,
            lanes,
            operands,
            names: Kernel { variables, ..Kernel::default() },
            lasting,
            parameters: Vec::new(),
        }
    }

    /// The text, the words of a frame, and the words that a worker parks.
    fn kernel(&mut self, routine: &Routine, too_deep: u32) -> (String, usize, usize) {
        let automaton = self.automaton;
        let start = automaton.arguments.iter().enumerate().filter(|(_, to)| automaton.blocks[0].needs.contains(to));
        let start: Vec<_> = start.map(|(number, to)| format!("r{} = {};", to.0, self.load(number, None))).collect();
        let runs = self.load(self.operands.len() - 1, None);
        let blocks: Vec<_> = (0..automaton.blocks.len()).flat_map(|position| self.block(position)).collect();

        let (mut restore, mut frame_words) = (Vec::new(), 1);
        for block in &automaton.blocks {
            if let Exit::Call(resume) = block.exit {
                let (lines, words) = self.unpack(automaton.saved(resume), "frame", 1, false);
                restore.extend(guarded(resume, lines).into_iter().filter(|_| words > 1));
                frame_words = frame_words.max(words);
            }
        }
        let store = |&(number, buffer): &(usize, BufferId)| {
            let answer = automaton.answers[number];
            format!("{}[lane] = r{};", self.buffer("out", "", automaton.registers[answer.0], buffer), answer.0)
        };
        let finish: Vec<_> = routine.outputs.iter().map(store).collect();
        let (unpark, parked_words) = self.unpack(self.lasting.clone(), "own", PARKED_PLACE, true);
        let holes = [
            ("$PARAMETERS", self.parameters.iter().map(|(declaration, _)| format!("\n    {declaration},")).collect()),
            ("$FRAMES", FRAMES.to_string()),
            ("$FRAME_WORDS", frame_words.to_string()),
            ("$PARKED_WORDS", parked_words.to_string()),
            ("$MAX_DEPTH", MAX_DEPTH.to_string()),
            ("$TOO_DEEP", format!("{too_deep}u")),
            ("$RUNS", runs),
            ("$ANSWERS ", automaton.answers.iter().map(|answer| format!("r{} = ", answer.0)).collect()),
            ("$UNPARK\n", indented(1, &unpark)),
            ("$START\n", indented(4, &start)),
            ("$BLOCKS\n", indented(2, &blocks)),
            ("$FINISH\n", indented(3, &finish)),
            ("$RESTORE\n", indented(3, &restore)),
            ("$PARK\n", indented(1, &self.pack(self.lasting.iter().copied(), "own", PARKED_PLACE))),
        ];
        let fill = |text: String, (hole, filling): &(&str, String)| text.replace(hole, filling);
        (holes.iter().fold(include_str!("recursion.cl").to_owned(), fill), frame_words, parked_words)
    }

    fn block(&mut self, position: usize) -> Vec<String> {
        let (automaton, mut lines) = (self.automaton, Vec::new());
        for instruction in &automaton.blocks[position].instructions {
            let (to, value) = match instruction {
                Instruction::Move(to, from) => (to, self.print(*from)),
                Instruction::Apply(to, op, operands) => (to, self.apply(*op, operands)),
                Instruction::Load(to, source, offset) => (to, self.read(&automaton.sources[*source], *offset)),
                Instruction::Check(holds, report) => {
                    // Loads are clamped, so the rest of the block does no harm.
                    let (holds, fault) = (self.print(*holds), self.planner.faults.number(report.clone()));
                    let test = format!("!{holds} && at != GIVING_UP");
                    lines.push(format!("if ({test}) atomic_min(status, {fault}u), at = GIVING_UP;"));
                    continue;
                }
            };
            let ty =
                if self.lasting.contains(to) { String::new() } else { self.spell(automaton.registers[to.0]) + " " };
            lines.push(format!("{ty}r{} = {value};", to.0));
        }
        let next = match automaton.blocks[position].exit {
            Exit::Jump(to) => format!("BLOCK + {to}"),
            Exit::Branch(test, [then, otherwise]) => {
                format!("{} ? BLOCK + {then} : BLOCK + {otherwise}", self.print(test))
            }
            Exit::Call(resume) => {
                lines.push(format!("pushed[0] = BLOCK + {resume};"));
                lines.extend(self.pack(automaton.saved(resume), "pushed", 1));
                "CALLING".into()
            }
            Exit::Return => "RETURNING".into(),
        };
        let has_check =
            automaton.blocks[position].instructions.iter().any(|step| matches!(step, Instruction::Check(..)));
        lines.push(format!("{}at = {next};", if has_check { "if (at != GIVING_UP) " } else { "" }));
        guarded(position, lines)
    }

    /// Statements that copy registers to the words of `array` from `first` on.
    fn pack(&self, registers: impl Iterator<Item = Register>, array: &str, first: usize) -> Vec<String> {
        let words = registers.flat_map(|Register(number)| match self.automaton.registers[number].bytes() {
            8 => vec![format!("as_uint2(r{number}).x"), format!("as_uint2(r{number}).y")],
            4 => vec![format!("as_uint(r{number})")],
            _ => vec![format!("r{number}")],
        });
        words.zip(first..).map(|(word, position)| format!("{array}[{position}] = {word};")).collect()
    }

    /// Statements that undo `pack`, and the position after the last word.
    fn unpack(
        &mut self,
        registers: impl IntoIterator<Item = Register>,
        array: &str,
        mut next: usize,
        declares: bool,
    ) -> (Vec<String>, usize) {
        let restore = |Register(number)| {
            let dtype = self.automaton.registers[number];
            let (ty, word) = (self.spell(dtype), format!("{array}[{next}]"));
            let value = match dtype.bytes() {
                8 => format!("as_{ty}((uint2)({word}, {array}[{}]))", next + 1),
                4 => format!("as_{ty}({word})"),
                _ => format!("({ty}){word}"),
            };
            next += dtype.bytes().div_ceil(4);
            format!("{}r{number} = {value};", if declares { ty + " " } else { String::new() })
        };
        (registers.into_iter().map(restore).collect(), next)
    }

    fn read(&mut self, source: &Source, offset: Operand) -> String {
        match source {
            Source::Capture(number) => self.load(*number, Some(offset)),
            Source::Constant(array) => {
                let (buffers, origin) = (&mut self.planner.current.buffers, Origin::Constant(array.clone()));
                let buffer = BufferId(buffers.iter().position(|buffer| buffer.origin == origin).unwrap_or_else(|| {
                    buffers.push(Buffer { ty: array.ty(), origin });
                    buffers.len() - 1
                }));
                format!("{}[{}]", self.buffer("in", "const ", array.dtype(), buffer), self.print(offset))
            }
        }
    }

    /// An element of this lane's part of an operand.
    fn load(&mut self, number: usize, offset: Option<Operand>) -> String {
        let ((ty, buffer), lanes) = (self.operands[number], self.lanes);
        let size = |this: &mut Self, extents: &[usize]| {
            this.print(Operand::Size(Scalar::new(extents.iter().product::<usize>() as i64)))
        };
        let mut terms = Vec::new();
        if ty.shape[..] == *lanes {
            terms.push("lane".to_owned());
        } else {
            for axis in (0..lanes.len()).filter(|&axis| ty.shape[axis] != 1) {
                let [inner, extent] = [&lanes[axis + 1..], &lanes[axis..=axis]].map(|extents| size(self, extents));
                terms.push(format!("lane / (uint){inner} % (uint){extent} * {}", size(self, &ty.shape[axis + 1..])));
            }
        }
        terms.extend(offset.filter(|_| ty.rank() > lanes.len()).map(|offset| self.print(offset)));
        let element = if terms.is_empty() { "0".into() } else { terms.join(" + ") };
        format!("{}[{element}]", self.buffer("in", "const ", ty.dtype, buffer))
    }

    /// The name of a buffer, which is a parameter from now on.
    fn buffer(&mut self, prefix: &str, qualifier: &str, dtype: DType, buffer: BufferId) -> String {
        let element = self.spell(if dtype == DType::Bool { DType::U8 } else { dtype });
        let name = self.parameter(&format!("global {qualifier}{element} *"), prefix, Argument::Buffer(buffer));
        match self.planner.current.buffers[buffer.0].origin {
            Origin::Row(_) => format!("({name} + {})", self.parameter("long ", "row", Argument::RowStart(buffer))),
            _ => name,
        }
    }

    fn parameter(&mut self, ty: &str, prefix: &str, argument: Argument) -> String {
        let position = self.parameters.iter().position(|(_, known)| *known == argument).unwrap_or_else(|| {
            self.parameters.push((format!("{ty}{prefix}{}", self.parameters.len()), argument));
            self.parameters.len() - 1
        });
        format!("{prefix}{position}")
    }

    fn expr(&mut self, operand: Operand) -> Expr {
        let kind = match operand {
            Operand::Register(register) => ExprKind::Var(Var(register.0)),
            Operand::Literal(value) => ExprKind::Constant(value),
            Operand::Size(value) => {
                let ty = self.spell(if value.dtype() == DType::Bool { DType::U8 } else { value.dtype() }) + " ";
                let name = self.parameter(&ty, "n", Argument::Scalar(value));
                self.names.variables.push(Variable { name, ty: value.dtype().into(), role: Role::Value });
                ExprKind::Var(Var(self.names.variables.len() - 1))
            }
        };
        Expr::new(self.automaton.dtype(operand), kind)
    }

    fn apply(&mut self, op: Pointwise, operands: &[Operand]) -> String {
        let operands: Vec<_> = operands.iter().map(|&operand| self.expr(operand)).collect();
        self.planner.emitter.expression(&self.names, &Expr::apply(op, &operands.iter().collect::<Vec<_>>()))
    }

    fn print(&mut self, operand: Operand) -> String {
        let expr = self.expr(operand);
        self.planner.emitter.expression(&self.names, &expr)
    }

    fn spell(&mut self, dtype: DType) -> String {
        self.planner.emitter.spell(dtype)
    }
}

/// `lines`, for a worker that is at this block.
fn guarded(block: usize, lines: Vec<String>) -> Vec<String> {
    let inside = lines.into_iter().map(|line| format!("    {line}"));
    [format!("if (at == BLOCK + {block}) {{")].into_iter().chain(inside).chain(["}".into()]).collect()
}

fn indented(depth: usize, lines: &[String]) -> String {
    lines.iter().map(|line| format!("{}{line}\n", "    ".repeat(depth))).collect()
}
