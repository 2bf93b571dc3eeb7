//! Runs a program in several ways, and compares each with the interpreter at `Exact`.
//!
//! A program is a closure that asks a [`Program`] for inputs, and hands it named results with their tolerances.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use arraze::{Result, prelude::*};

use crate::support::Backend;

pub const LEVELS: [Rewriting; 3] = [Rewriting::Exact, Rewriting::Stable, Rewriting::Fast];

/// How a program receives its inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inputs {
    Arguments,
    Constants,
}

/// How far an element may be from the expected one. Any NaN matches any NaN, and nothing else.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// So many units in the last place. Two zeros must have one sign.
    Ulps(f64),
    /// A fraction of the expected magnitude.
    Relative(f64),
}

pub const EXACT: Tolerance = Tolerance::Ulps(0.0);

/// An element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plain {
    Integer(i128),
    F32(f32),
    F64(f64),
}

/// An element type, with its place in a [`Bundle`].
pub trait Bundled: Element {
    const PLACE: usize;
    fn traced(bundle: &mut Bundle) -> &mut Vec<ExprD<Self>>;
    fn held(bundle: &mut OnHost<Bundle>) -> &mut Vec<ArrayD<Self>>;
}

macro_rules! bundle {
    ($($place:literal $field:ident $type:ident $plain:ident,)*) => {
        tree! {
            /// Any number of arrays of any types, so that every program has one signature.
            #[derive(Clone, Default)]
            pub struct Bundle { $(pub $field: Vec<ExprD<$type>>),* }
        }

        $(impl Bundled for $type {
            const PLACE: usize = $place;
            fn traced(bundle: &mut Bundle) -> &mut Vec<ExprD<Self>> {
                &mut bundle.$field
            }
            fn held(bundle: &mut OnHost<Bundle>) -> &mut Vec<ArrayD<Self>> {
                &mut bundle.$field
            }
        })*

        /// The arrays, in the order of their types' places.
        fn plain(bundle: &OnHost<Bundle>) -> Vec<Flat> {
            let mut arrays = Vec::new();
            $(for array in &bundle.$field {
                let elements = array.as_slice().unwrap().iter().map(|&x| Plain::$plain(x.into())).collect();
                arrays.push(Flat { shape: array.shape().to_vec(), elements });
            })*
            arrays
        }
    };
}
bundle! {
    0 masks bool Integer,
    1 i8s i8 Integer, 2 i16s i16 Integer, 3 i32s i32 Integer, 4 i64s i64 Integer,
    5 u8s u8 Integer, 6 u16s u16 Integer, 7 u32s u32 Integer, 8 u64s u64 Integer,
    9 f32s f32 F32, 10 f64s f64 F64,
}

struct Flat {
    shape: Vec<usize>,
    elements: Vec<Plain>,
}

/// A program while it is traced.
#[derive(Default)]
pub struct Program {
    /// The function's parameters, unless the inputs are constants.
    parameters: Option<Bundle>,
    inputs_taken: [usize; 11],
    constants: OnHost<Bundle>,
    results: Bundle,
    expected: Bundle,
    checks: Vec<Check>,
}

struct Check {
    place: usize,
    name: String,
    tolerance: Tolerance,
}

impl Program {
    /// An input with these elements.
    pub fn input<T: Bundled, D: Dimension>(&mut self, array: Array<T, D>) -> Expr<T, D> {
        self.input_with(|| array.into_dyn()).into_dimensionality()
    }

    /// An input whose elements are made only if they are needed.
    pub fn input_with<T: Bundled>(&mut self, make: impl FnOnce() -> ArrayD<T>) -> ExprD<T> {
        self.inputs_taken[T::PLACE] += 1;
        match &mut self.parameters {
            Some(parameters) => T::traced(parameters)[self.inputs_taken[T::PLACE] - 1],
            None => {
                let constants = T::held(&mut self.constants);
                constants.push(make());
                constant(&constants[constants.len() - 1])
            }
        }
    }

    /// Asks that `result` be what the interpreter makes it.
    pub fn agrees<T: Bundled, D: Dimension>(&mut self, name: &str, result: Expr<T, D>, tolerance: Tolerance) {
        self.matches(name, result.into_dyn(), result.into_dyn(), tolerance);
    }

    /// Asks that `result` be exactly `expected`.
    pub fn gives<T: Bundled, D: Dimension>(&mut self, name: &str, result: Expr<T, D>, expected: Array<T, D>) {
        self.matches(name, result, constant(&expected), EXACT);
    }

    /// Asks that `result` be what the interpreter makes `expected`.
    pub fn matches<T: Bundled, D: Dimension>(
        &mut self,
        name: &str,
        result: Expr<T, D>,
        expected: Expr<T, D>,
        tolerance: Tolerance,
    ) {
        T::traced(&mut self.results).push(result.into_dyn());
        T::traced(&mut self.expected).push(expected.into_dyn());
        self.checks.push(Check {
            place: T::PLACE,
            name: format!("{name} ({})", std::any::type_name::<T>()),
            tolerance,
        });
    }
}

/// A program, with its inputs and what it should give.
pub struct Trial {
    build: Arc<dyn Fn(&mut Program) + Send + Sync>,
    inputs: OnHost<Bundle>,
    expected: Vec<(Check, Flat)>,
}

impl Trial {
    pub fn new(build: impl Fn(&mut Program) + Send + Sync + 'static) -> Trial {
        Trial::interpret(Arc::new(build))
    }

    fn interpret(build: Arc<dyn Fn(&mut Program) + Send + Sync>) -> Trial {
        let recorded = Arc::new(Mutex::new(None));
        let (builder, recorder) = (build.clone(), recorded.clone());
        let reference = Device::host().jit(move || {
            let mut program = Program::default();
            builder(&mut program);
            program.checks.sort_by_key(|check| check.place);
            *recorder.lock().unwrap() = Some((program.constants, program.checks));
            program.expected
        });
        let results = reference.with_rewriting(Rewriting::Exact).call(()).unwrap();
        let expected = download::<Bundle>(results).wait().unwrap();
        let (inputs, checks) = recorded.lock().unwrap().take().unwrap();
        assert!(!checks.is_empty(), "the program checks nothing");
        Trial { build, inputs, expected: checks.into_iter().zip(plain(&expected)).collect() }
    }

    /// Runs the program in one way, and describes each result that is wrong.
    pub fn mistakes(&self, backend: &Backend, level: Rewriting, inputs: Inputs) -> Vec<String> {
        let describe = |mistake: &dyn fmt::Display| format!("{backend}, {level:?}, {inputs:?}: {mistake}");
        match self.run(backend, level, inputs) {
            Ok(results) => {
                let mistakes =
                    self.expected.iter().zip(results).map(|((check, expected), got)| check.on(&got, expected));
                mistakes.filter_map(Result::err).map(|mistake| describe(&mistake)).collect()
            }
            Err(error) => vec![describe(&error)],
        }
    }

    /// Asserts that every combination of these gives the expected results.
    #[track_caller]
    pub fn assert_holds(&self, backends: impl Iterator<Item = Backend>, levels: &[Rewriting], inputs: &[Inputs]) {
        let mut mistakes = Vec::new();
        for backend in backends {
            for &level in levels {
                mistakes.extend(inputs.iter().flat_map(|&inputs| self.mistakes(&backend, level, inputs)));
            }
        }
        assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
    }

    fn run(&self, backend: &Backend, level: Rewriting, inputs: Inputs) -> Result<Vec<Flat>> {
        let build = self.build.clone();
        let function = backend.jit(move |parameters: Bundle| {
            let mut program =
                Program { parameters: (inputs == Inputs::Arguments).then_some(parameters), ..Program::default() };
            build(&mut program);
            program.results
        });
        let results = function.with_rewriting(level).call(&self.inputs)?;
        Ok(plain(&download::<Bundle>(results).wait()?))
    }
}

impl Check {
    fn on(&self, got: &Flat, expected: &Flat) -> Result<(), String> {
        let Check { name, .. } = self;
        let Flat { shape, elements } = expected;
        if got.shape != *shape {
            return Err(format!("{name} has the shape {:?}, not {shape:?}", got.shape));
        }
        let mut wrong = (0..elements.len()).filter(|&at| !self.accepts(got.elements[at], elements[at]));
        let Some(at) = wrong.next() else { return Ok(()) };
        let (got, expected, others) = (got.elements[at], elements[at], wrong.count());
        Err(format!("element {at} of {name} {shape:?} is {got:?}, not {expected:?}; {others} others are wrong"))
    }

    fn accepts(&self, got: Plain, expected: Plain) -> bool {
        let (got, expected, ulp) = match (got, expected) {
            (Plain::F32(got), Plain::F32(x)) => (got.into(), x.into(), (x.abs() - x.abs().next_down()).into()),
            (Plain::F64(got), Plain::F64(x)) => (got, x, x.abs() - x.abs().next_down()),
            _ => return got == expected,
        };
        let bound = match &self.tolerance {
            _ if !expected.is_finite() => 0.0,
            Tolerance::Ulps(_) if got == 0.0 && expected == 0.0 => 0.0,
            Tolerance::Ulps(count) => count * ulp,
            Tolerance::Relative(fraction) => fraction * expected.abs(),
        };
        got.to_bits() == expected.to_bits()
            || got.is_nan() && expected.is_nan()
            || bound > 0.0 && (got - expected).abs() <= bound
    }
}

#[test]
fn a_wrong_result_is_reported() {
    let wrong = [(f32::NAN, 1.0), (1.0, f32::NAN), (-0.0, 0.0), (f32::MAX, f32::INFINITY), (1.0, 1.000_001)];
    let trial = Trial::new(move |p| {
        for (got, expected) in wrong {
            let got = p.input(arr0(got));
            p.matches("wrong", got, scalar(expected), Tolerance::Ulps(4.0));
        }
        p.matches("right", scalar(1.0), scalar(1.000_000_1_f32), Tolerance::Ulps(4.0));
        p.gives("too short", arange(2), array![0, 1, 2]);
    });
    assert_eq!(trial.mistakes(&Backend::host(), Rewriting::Exact, Inputs::Arguments).len(), wrong.len() + 1);
}
