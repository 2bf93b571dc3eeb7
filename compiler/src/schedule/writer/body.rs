//! A kernel's variables and statements, as they are added.

use rustc_hash::FxHashMap;

use crate::{
    graph::{DType, Pointwise, Scalar},
    kernel::{
        Arithmetic, Bins, Expr, ExprKind, Form, Kernel, Lookup, Method, Nest, Role, Statement, Type, Var, Variable,
    },
    plan::{Argument, Buffer, BufferId},
    target::Machine,
};

/// In a nest with unrolled axes, strides and offsets up to this are in the text, where the driver can use them.
const SMALL_STRIDE: i64 = 64;
/// In a product, divisors up to this are in the text: it divides at every step, and by an argument that is slow.
const SMALL_DIVISOR: i64 = 128;

pub struct Body<'a> {
    buffers: &'a [Buffer],
    index_type: DType,
    largest_literal_stride: i64,
    largest_literal_divisor: i64,
    variables: Vec<Variable>,
    /// The statements of each open block.
    blocks: Vec<Vec<Statement>>,
    /// How many names have each stem.
    stems: FxHashMap<String, usize>,
    memories: FxHashMap<BufferId, Var>,
    sizes: FxHashMap<(String, i64), Expr>,
    /// How many more sizes can be arguments. The rest go into the text.
    spare_arguments: usize,
}

impl<'a> Body<'a> {
    /// An empty body, with a parameter for each buffer of the nest.
    pub fn new(nest: &Nest, buffers: &'a [Buffer], machine: &Machine, index_type: DType) -> Body<'a> {
        let mut body = Body {
            buffers,
            index_type,
            largest_literal_stride: if nest.is_unrolled { SMALL_STRIDE } else { 1 },
            largest_literal_divisor: if nest.is_product { SMALL_DIVISOR } else { 1 },
            variables: Vec::new(),
            blocks: vec![Vec::new()],
            stems: FxHashMap::default(),
            memories: FxHashMap::default(),
            sizes: FxHashMap::default(),
            spare_arguments: machine.max_argument_bytes.min(2040) / 8,
        };
        nest.outputs.iter().for_each(|output| body.declare_buffer(output.buffer, "out", Role::Output));
        if let Some(Bins { method: Method::Runs { carries: Some(carries) }, .. }) = nest.bins {
            carries.into_iter().for_each(|buffer| body.declare_buffer(buffer, "carries", Role::Output));
        }
        for (_, term) in nest.terms.iter() {
            match term.form {
                Form::Load(buffer, _) | Form::Gather(Lookup { buffer, .. }) => {
                    body.declare_buffer(buffer, "in", Role::Input)
                }
                Form::Argument(_) | Form::Check(..) => body.spare_arguments = body.spare_arguments.saturating_sub(1),
                _ => {}
            }
        }
        body
    }

    pub fn finish(mut self) -> Kernel {
        Kernel { variables: self.variables, body: self.blocks.swap_remove(0), ..Kernel::default() }
    }

    /// A new variable, whose name starts with `stem`.
    pub fn declare(&mut self, stem: &str, ty: impl Into<Type>, role: Role) -> Var {
        let count = self.stems.entry(stem.to_owned()).or_default();
        let is_series = matches!(role, Role::Input(_) | Role::Output(_)) || stem == "v";
        let name = if *count == 0 && !is_series { stem.to_owned() } else { format!("{stem}{count}") };
        *count += 1;
        self.variables.push(Variable { name, ty: ty.into(), role });
        Var(self.variables.len() - 1)
    }

    /// The value of a variable.
    pub fn read(&self, var: Var) -> Expr {
        Expr::new(self.variables[var.0].ty, ExprKind::Var(var))
    }

    /// The type of the elements of a buffer or an array.
    pub fn element_type(&self, memory: Var) -> DType {
        self.variables[memory.0].ty.dtype
    }

    /// The number of a buffer's elements.
    pub fn len_of(&self, buffer: BufferId) -> usize {
        self.buffers[buffer.0].ty.len()
    }

    /// The parameter for a buffer.
    pub fn memory(&self, buffer: BufferId) -> Var {
        self.memories[&buffer]
    }

    pub fn push(&mut self, statement: Statement) {
        self.blocks.last_mut().expect("the kernel's own block stays open").push(statement);
    }

    pub fn open_block(&mut self) {
        self.blocks.push(Vec::new());
    }

    pub fn close_block(&mut self) -> Vec<Statement> {
        self.blocks.pop().expect("a block was opened")
    }

    /// A new variable that starts as `value`.
    pub fn variable(&mut self, stem: &str, value: Expr) -> Var {
        let var = self.declare(stem, value.ty, Role::Value);
        self.push(Statement::Let(var, value));
        var
    }

    /// As `variable`, declared before every block that is open, so that it outlives them.
    pub fn outermost_variable(&mut self, stem: &str, value: Expr) -> Var {
        let var = self.declare(stem, value.ty, Role::Value);
        self.blocks[0].push(Statement::Let(var, value));
        var
    }

    /// `value` by a name, unless it is as short as one.
    pub fn named(&mut self, stem: &str, value: Expr) -> Expr {
        if matches!(*value.kind, ExprKind::Var(_) | ExprKind::Constant(_) | ExprKind::Literal(_)) {
            return value;
        }
        let var = self.variable(stem, value);
        self.read(var)
    }

    /// Gives a variable a value that nothing else uses, and drops that value's own name if it was just made.
    pub fn assign(&mut self, var: Var, value: Expr) {
        let block = self.blocks.last_mut().expect("the kernel's own block stays open");
        let value = match (&*value.kind, block.last()) {
            (ExprKind::Var(name), Some(Statement::Let(last, definition))) if name == last => {
                let definition = definition.clone();
                block.pop();
                definition
            }
            _ => value,
        };
        self.push(Statement::Assign(var, value));
    }

    pub fn index_type(&self) -> DType {
        self.index_type
    }

    /// An index in the kernel's text.
    pub fn integer(&self, value: usize) -> Expr {
        Expr::integer(self.index_type, value as i64)
    }

    /// An index that comes with the launch, so that other values need no build.
    pub fn size(&mut self, stem: &str, value: i64) -> Expr {
        let key = (stem.to_owned(), value);
        if let Some(known) = self.sizes.get(&key) {
            return known.clone();
        }
        let Some(spare) = self.spare_arguments.checked_sub(1) else { return Expr::integer(self.index_type, value) };
        let scalar = if self.index_type == DType::I32 { Scalar::new(value as i32) } else { Scalar::new(value) };
        let var = self.declare(stem, self.index_type, Role::Number(Argument::Scalar(scalar)));
        self.spare_arguments = spare;
        self.sizes.insert(key, self.read(var));
        self.read(var)
    }

    /// A stride, an offset or a divisor.
    pub fn stride(&mut self, value: i64) -> Expr {
        if value.abs() <= self.largest_literal_stride {
            Expr::integer(self.index_type, value)
        } else {
            self.size("stride", value)
        }
    }

    /// As [`stride`](Self::stride), for a number that an index is divided by.
    pub fn divisor(&mut self, value: i64) -> Expr {
        if value <= self.largest_literal_divisor { Expr::integer(self.index_type, value) } else { self.stride(value) }
    }

    fn declare_buffer(&mut self, buffer: BufferId, stem: &str, role: fn(Argument) -> Role) {
        if !self.memories.contains_key(&buffer) {
            let var = self.declare(stem, in_memory(self.buffers[buffer.0].ty.dtype), role(Argument::Buffer(buffer)));
            self.memories.insert(buffer, var);
            self.spare_arguments = self.spare_arguments.saturating_sub(1);
        }
    }
}

impl Arithmetic for Body<'_> {
    type Value = Expr;

    fn apply(&mut self, op: Pointwise, operands: &[&Expr]) -> Expr {
        self.named("v", Expr::apply(op, operands))
    }
}

/// The type that elements of `dtype` have in memory and as arguments.
pub fn in_memory(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// An element of `dtype`, given what memory holds.
pub fn from_memory(stored: Expr, dtype: DType) -> Expr {
    if dtype == DType::Bool {
        Expr::apply(Pointwise::Ne, &[&stored, &Expr::constant(Scalar::new(0_u8))])
    } else {
        stored
    }
}
