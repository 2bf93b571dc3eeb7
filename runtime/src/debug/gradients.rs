//! Compares a function's derivatives with central differences, on the interpreter and in `f64`.
//!
//! Each float argument in turn moves along one pseudo-random direction. Forward mode must match the change of each
//! element of each result, and reverse mode a weighted sum of those changes. For a higher order, the two derivatives are
//! checked as functions in their own right.
//!
//! The differences are taken with two steps, and what they disagree by is forgiven: it measures their own error.

use std::iter;

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    graph::{Body, DType, Graph, HostArray, Id, Op, RegionKind, Site},
    interpret::{interpret, widened_throughout},
    pipeline::optimise,
    target::Rewriting,
};
use ndarray::{ArrayD, Zip};

/// The coarse step and the fine one, relative to each element.
const STEPS: [f64; 2] = [1.0 / 65536.0, 1.0 / 1048576.0];
/// An element that is nearer to zero moves as one of this size does.
const LEAST_SCALE: f64 = 0.01;
/// The relative error allowed. Constants that were rounded to `f32` must pass.
const TOLERANCE: f64 = 1e-6;

/// What stays the same at every order.
pub struct Checker<'a> {
    pub level: Rewriting,
    /// What the function's parameters are called.
    pub names: &'a [String],
    /// Where the check was asked for.
    pub site: Site,
}

impl Checker<'_> {
    /// Checks the derivatives of `traced` at `arguments`, up to `order`.
    pub fn check(&self, traced: &Graph, arguments: &[HostArray], order: usize) -> Result<()> {
        let has_float = |ids: &[Id]| ids.iter().any(|&id| traced[id].ty.dtype.is_float());
        if order == 0 || !has_float(traced.parameters()) || !has_float(traced.results()) {
            let report = Report::new(ErrorKind::Trace, "there is no derivative to check");
            let rule = "the function must take a float and return one, and the order must be at least 1";
            return Err(report.with_label(self.site, "asked for here").with_note(rule).into());
        }
        let widen = |x: &HostArray| match x.dtype() {
            DType::F32 => HostArray::new(x.get::<f32>().mapv(f64::from)),
            _ => x.clone(),
        };
        let point = arguments.iter().map(widen).collect();
        let mut functions = vec![Function { graph: traced.pruned(), point, modes: Vec::new() }];
        let mut random = Random(0);
        for _ in 0..order {
            let mut derivatives = Vec::new();
            for function in &functions {
                derivatives.extend(self.check_first_order(function, &mut random)?);
            }
            functions = derivatives;
        }
        Ok(())
    }

    /// Checks the first derivatives of `f`, and returns them.
    fn check_first_order(&self, f: &Function, random: &mut Random) -> Result<Vec<Function>> {
        let inputs: Vec<usize> = (0..self.names.len()).filter(|&k| f.point[k].dtype().is_float()).collect();
        let body = f.of_floats(&inputs);
        let values = self.compile(&f.graph)?;
        let scale =
            |k: usize| f.point[k].get::<f64>().mapv(|x| if x.is_finite() { x.abs().max(LEAST_SCALE) } else { 0.0 });
        let directions: Vec<_> = inputs.iter().map(|&k| scale(k) * random.array(f.point[k].shape())).collect();
        let weights: Vec<_> = body.results().iter().map(|&id| random.array(&body[id].ty.shape)).collect();

        let reverse = f.derivative(Mode::Reverse, &body, &inputs, &weights);
        let pullback = self.compile(&reverse.graph)?;
        let gradients = (0..weights.len()).map(|output| run(&pullback, &f.point, &only(&weights, output)));
        let gradients = gradients.collect::<Result<Vec<_>>>()?;
        let forward = body.has_forward_mode().then(|| f.derivative(Mode::Forward, &body, &inputs, &directions));
        let pushforward = forward.as_ref().map(|forward| self.compile(&forward.graph)).transpose()?;

        for (input, (&parameter, direction)) in inputs.iter().zip(&directions).enumerate() {
            let tangents = pushforward.as_ref().map(|graph| run(graph, &f.point, &only(&directions, input)));
            let tangents = tangents.transpose()?;
            for (output, estimate) in differences(&values, &f.point, parameter, direction)?.iter().enumerate() {
                let fault = |mode, pair| self.fault(f, mode, parameter, output, pair);
                if let Some(pair) = tangents.as_ref().and_then(|tangents| estimate.refutes(&tangents[output])) {
                    return Err(fault(Mode::Forward, pair).into());
                }
                let change = ndarray::arr0((&gradients[output][input] * direction).sum()).into_dyn();
                if let Some(pair) = estimate.weighted(&weights[output]).refutes(&change) {
                    return Err(fault(Mode::Reverse, pair).into());
                }
            }
        }
        Ok(forward.into_iter().chain([reverse]).collect())
    }

    /// `graph` rewritten, as a function that takes and returns `f64` for every float.
    fn compile(&self, graph: &Graph) -> Result<Graph> {
        Ok(widened_throughout(&optimise(graph, self.level)?.graph))
    }

    fn fault(&self, f: &Function, mode: Mode, parameter: usize, output: usize, [found, estimate]: [f64; 2]) -> Report {
        let modes: Vec<_> = iter::once(&mode).chain(f.modes.iter().rev()).map(|mode| mode.name()).collect();
        let (order, modes, name) = (modes.len(), modes.join(" over "), &self.names[parameter]);
        let of = if order == 1 { format!(" of float result {}", output + 1) } else { String::new() };
        let message = if estimate.is_finite() {
            format!("the derivative{of} in {name} is wrong at order {order}, in {modes} mode")
        } else {
            format!("the derivative{of} in {name} cannot be checked at order {order}: nearby values are not finite")
        };
        let label = format!("along a random direction it is {found:.6e}, and finite differences give {estimate:.6e}");
        let mut report = Report::new(ErrorKind::Fault, message).with_label(self.site, label);
        for site in custom_rules(&f.graph) {
            report = report.with_label(site, "this has a rule of its own");
        }
        report.with_note("they also differ at a kink, and past a `stop_gradient`")
    }
}

#[derive(Clone, Copy)]
enum Mode {
    Forward,
    Reverse,
}

impl Mode {
    fn name(self) -> &'static str {
        match self {
            Mode::Forward => "forward",
            Mode::Reverse => "reverse",
        }
    }
}

/// The user's function or a derivative of it, which takes the user's arguments and then its seeds.
struct Function {
    graph: Graph,
    /// Its arguments, with floats in `f64`.
    point: Vec<HostArray>,
    /// How it was derived, innermost first.
    modes: Vec<Mode>,
}

impl Function {
    /// Its float results as a function of the parameters `inputs`. It captures all the parameters.
    fn of_floats(&self, inputs: &[usize]) -> Body {
        let mut body = Graph::default();
        let old = self.graph.parameters();
        let declare = |&id: &Id| body.add_parameter(self.graph[id].ty.clone(), self.graph[id].site);
        let parameters: Vec<Id> = inputs.iter().map(|&k| &old[k]).chain(old).map(declare).collect();
        let mut arguments = parameters[inputs.len()..].to_vec();
        inputs.iter().zip(&parameters).for_each(|(&k, &id)| arguments[k] = id);
        let mut results = body.at(Site::caller()).inline(&self.graph, &arguments);
        results.retain(|&id| body[id].ty.dtype.is_float());
        body.set_results(results);
        Body::new(body, inputs.len())
    }

    fn derivative(&self, mode: Mode, body: &Body, inputs: &[usize], seeds: &[ArrayD<f64>]) -> Function {
        let (arguments, captures) = body.parameters().split_at(inputs.len());
        let (kind, seeded) = match mode {
            Mode::Forward => (RegionKind::Jvp, arguments),
            Mode::Reverse => (RegionKind::Vjp, body.results()),
        };
        let mut graph = Graph::default();
        let declare = |&id: &Id| graph.add_parameter(body[id].ty.clone(), body[id].site);
        let parameters: Vec<Id> = captures.iter().chain(seeded).map(declare).collect();
        let operands: Vec<Id> = inputs.iter().map(|&k| parameters[k]).chain(parameters.clone()).collect();
        let results = graph.at(Site::caller()).region(kind, body, &operands);
        graph.set_results(results);
        Function { graph, point: with_seeds(&self.point, seeds), modes: [&self.modes[..], &[mode]].concat() }
    }
}

/// A derivative from finite differences, and how far the true one may be from it.
struct Estimate {
    value: ArrayD<f64>,
    slack: ArrayD<f64>,
}

impl Estimate {
    /// The first element of `found` that is too far off, and its estimate.
    fn refutes(&self, found: &ArrayD<f64>) -> Option<[f64; 2]> {
        let is_within = |found: f64, value: f64, slack: f64| slack.is_finite() && (found - value).abs() <= slack;
        let mut elements = iter::zip(found, iter::zip(&self.value, &self.slack));
        let (&found, (&value, &slack)) =
            elements.find(|&(&found, (&value, &slack))| !is_within(found, value, slack))?;
        Some([found, if slack.is_finite() { value } else { f64::NAN }])
    }

    fn weighted(&self, weights: &ArrayD<f64>) -> Estimate {
        let sum = |terms: ArrayD<f64>| ndarray::arr0(terms.sum()).into_dyn();
        Estimate { value: sum(&self.value * weights), slack: sum(&self.slack * weights.abs()) }
    }
}

/// The derivative of each float result of `f` as one parameter moves along `direction`.
fn differences(f: &Graph, point: &[HostArray], parameter: usize, direction: &ArrayD<f64>) -> Result<Vec<Estimate>> {
    let at = |step: f64| {
        let mut moved = point.to_vec();
        moved[parameter] = HostArray::new(point[parameter].get::<f64>() + direction * step);
        run(f, &moved, &[])
    };
    let [coarse, fine] = STEPS;
    let samples = [at(-coarse)?, at(-fine)?, at(fine)?, at(coarse)?];
    let estimate = |output: usize| {
        let [far_below, below, above, far_above] = samples.each_ref().map(|results| &results[output]);
        let (value, rough) = ((above - below) / (2.0 * fine), (far_above - far_below) / (2.0 * coarse));
        let largest = value.fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let slack = Zip::from(&value).and(&rough).and(above).map_collect(|value, rough, sample| {
            let rounding = 4.0 * f64::EPSILON * sample.abs() / fine;
            TOLERANCE * (value.abs() + 0.1 * largest) + 2.0 * (value - rough).abs() + rounding
        });
        Estimate { value, slack }
    };
    Ok((0..samples[0].len()).map(estimate).collect())
}

/// The float results of `f`.
fn run(f: &Graph, point: &[HostArray], seeds: &[ArrayD<f64>]) -> Result<Vec<ArrayD<f64>>> {
    let results = interpret(f, &with_seeds(point, seeds))?;
    Ok(results.iter().filter(|y| y.dtype().is_float()).map(|y| y.get::<f64>().clone()).collect())
}

fn with_seeds(point: &[HostArray], seeds: &[ArrayD<f64>]) -> Vec<HostArray> {
    point.iter().cloned().chain(seeds.iter().cloned().map(HostArray::new)).collect()
}

/// `seeds`, with all but one set to zero.
fn only(seeds: &[ArrayD<f64>], kept: usize) -> Vec<ArrayD<f64>> {
    seeds
        .iter()
        .enumerate()
        .map(|(k, seed)| if k == kept { seed.clone() } else { ArrayD::zeros(seed.shape()) })
        .collect()
}

/// Where `graph` calls a function that has its own rule: the likely suspects.
fn custom_rules(graph: &Graph) -> Vec<Site> {
    let mut sites = Vec::new();
    for (_, node) in graph.nodes() {
        match &node.op {
            Op::Region(region) if matches!(region.kind, RegionKind::Custom(_)) => sites.push(node.site),
            Op::Region(region) => sites.extend(region.bodies().flat_map(|body| custom_rules(body))),
            _ => {}
        }
    }
    sites.sort_unstable();
    sites.dedup();
    sites
}

/// The same numbers on every run, so that a check always passes or always fails.
struct Random(u64);

impl Random {
    /// Numbers of either sign between a half and one, so that every element counts.
    fn array(&mut self, shape: &[usize]) -> ArrayD<f64> {
        ArrayD::from_shape_simple_fn(shape, || {
            // Knuth's linear congruential generator, whose high bits are the good ones.
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let unit = f64::from((self.0 >> 32) as i32) / f64::from(u32::MAX);
            unit + 0.5_f64.copysign(unit)
        })
    }
}
