//! A random program as data, which can be traced in two spellings, printed, and edited to shrink it.

use std::{fmt, sync::Arc};

use arraze_compiler::graph::{ArrayType, DType, HostArray};

use super::array::Untyped;

/// How a program is traced.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// With the operations that are under test.
    Written,
    /// The same, but for a user's kernel, which needs a driver.
    Interpretable,
    /// With simpler ones in their place: loops and maps unrolled, `select` for `cond`, `take` for `filter`.
    Plain,
}

pub type Function = Arc<dyn Fn(&Frame, &[Untyped]) -> Vec<Untyped> + Send + Sync>;

#[derive(Clone)]
pub enum Source {
    Input(HostArray),
    /// An argument of the block that it is in.
    Argument,
    Applied(Function),
}

#[derive(Clone)]
pub struct Line {
    pub source: Source,
    /// `None` for a line of several values, which the next lines take one each.
    pub ty: Option<ArrayType>,
    pub operands: Vec<usize>,
    /// The results of the blocks that it runs.
    pub inner_results: Vec<usize>,
    pub text: String,
    /// How many blocks are around it.
    pub depth: usize,
}

/// The body of a closure, or of the program, as numbers of lines.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub arguments: Vec<usize>,
    pub lines: Vec<usize>,
    pub results: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Program {
    pub seed: u64,
    /// Those of all its blocks. A line follows all that it uses.
    pub lines: Vec<Line>,
    pub main: Block,
    /// If so, its two spellings may round differently at every level.
    pub has_derivative: bool,
}

impl Program {
    /// For each line, whether a result depends on it.
    pub fn liveness(&self) -> Vec<bool> {
        let mut is_live = vec![false; self.lines.len()];
        self.main.results.iter().for_each(|&result| is_live[result] = true);
        for (number, line) in self.lines.iter().enumerate().rev() {
            if is_live[number] {
                line.operands.iter().chain(&line.inner_results).for_each(|&used| is_live[used] = true);
            }
        }
        is_live
    }

    /// The inputs that are live, with their lines.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &HostArray)> {
        self.lines.iter().zip(self.liveness()).enumerate().filter_map(|(number, (line, is_live))| match &line.source {
            Source::Input(array) if is_live => Some((number, array)),
            _ => None,
        })
    }

    pub fn result_types(&self) -> impl Iterator<Item = DType> {
        self.main.results.iter().map(|&result| self.lines[result].ty.as_ref().expect("a result is one array").dtype)
    }

    /// Its results, given an expression for each of its inputs.
    pub fn trace(&self, spelling: Spelling, input: &mut dyn FnMut(&HostArray) -> Untyped) -> Vec<Untyped> {
        let mut values = vec![Vec::new(); self.lines.len()];
        self.inputs().for_each(|(line, array)| values[line].push(input(array)));
        Frame { lines: &self.lines, is_live: &self.liveness(), values, spelling }.run(&self.main, &[])
    }
}

/// The values that a line can see while it is traced.
#[derive(Clone)]
pub struct Frame<'p> {
    pub lines: &'p [Line],
    pub is_live: &'p [bool],
    pub values: Vec<Vec<Untyped>>,
    pub spelling: Spelling,
}

impl Frame<'_> {
    pub fn is_plain(&self) -> bool {
        self.spelling == Spelling::Plain
    }

    /// The results of a block.
    pub fn run(&self, block: &Block, arguments: &[Untyped]) -> Vec<Untyped> {
        let mut inner = self.clone();
        block.arguments.iter().zip(arguments).for_each(|(&line, &argument)| inner.values[line] = vec![argument]);
        for &number in block.lines.iter().filter(|&&number| self.is_live[number]) {
            if let Line { source: Source::Applied(function), operands, .. } = &self.lines[number] {
                inner.values[number] = function(&inner, &inner.gather(operands));
            }
        }
        inner.gather(&block.results)
    }

    pub fn gather(&self, lines: &[usize]) -> Vec<Untyped> {
        lines.iter().flat_map(|&line| self.values[line].iter().copied()).collect()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = |lines: &[usize]| lines.iter().map(|line| format!("v{line}")).collect::<Vec<_>>().join(", ");
        for (number, (line, _)) in self.lines.iter().zip(self.liveness()).enumerate().filter(|(_, (_, live))| *live) {
            let ty = line.ty.as_ref().map(|ty| format!(": {ty}")).unwrap_or_default();
            write!(f, "{:indent$}v{number}{ty} = {}", "", line.text, indent = 4 * line.depth)?;
            match &line.source {
                Source::Input(array) if array.ty().len() <= 12 => {
                    write!(f, " {}", format!("{array:?}").split(", shape").next().unwrap().replace('\n', ""))?;
                }
                Source::Applied(_) if !line.operands.is_empty() => write!(f, "  on {}", names(&line.operands))?,
                _ => {}
            }
            if !line.inner_results.is_empty() {
                write!(f, "  with closures that return {}", names(&line.inner_results))?;
            }
            writeln!(f)?;
        }
        write!(f, "return {}", names(&self.main.results))
    }
}
