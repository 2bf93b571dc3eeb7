//! Whichever variants a tuner picks, the results have the same bits.

use arraze_compiler::{
    graph::Site,
    pipeline::{compile_variants, optimise},
    plan::{Action, Passing},
    schedule::Variant,
    target::Machine,
    tree::{self, Leaf},
};

use crate::{
    Result,
    engine::{Executable, Input, Settings},
    prelude::*,
};

/// A map, sums along and across rows, a product, a transpose and a loop, each over an array of its own.
fn medley([a, b, c, d, e, f]: [Expr2<f32>; 6]) -> [Expr2<f32>; 6] {
    [
        a.exp() + a.slice(s![..1, ..]),
        b / b.sum_axis(Axis(1)).insert_axis(Axis(1)),
        (c * c).sum_axis(Axis(0)).insert_axis(Axis(0)),
        d.slice(s![.., ..90]).dot(d.slice(s![..90, ..])),
        e.t() + e.reshape((e.ncols(), e.nrows())),
        iterate(20, f, |f| 3.9 * f * (1.0 - f)),
    ]
}

#[test]
#[ignore = "slow: `./dev tuning` runs it"]
fn every_variant_gives_the_bits_of_the_standard() -> Result<()> {
    let device = Device::auto()?;
    let Some(engine) = device.engine() else { panic!("the tests need an OpenCL driver") };
    let noise =
        |shape: (usize, usize)| Array2::from_shape_fn(shape, |(i, j)| ((i * 7919 + j * j) % 1009) as f32 / 1013.0);
    let arrays = [(701, 404), (3001, 131), (37, 20_003), (611, 203), (523, 517), (301, 211)].map(noise);
    let (flat, resident) = (tree::flatten::<[Expr2<f32>; 6], _>(&arrays), device.upload(&arrays)?);
    let types: Vec<_> = flat.leaves.iter().map(Leaf::ty).collect();
    let (traced, level) = device.jit(medley).traced(&flat.structure, &types, Site::caller())?;
    let optimised = optimise(&traced.graph, level)?;

    for target in [device.target(), Target::gpu()] {
        // On so few units no kernel is too small to tune.
        let machine = Machine { compute_units: 2, max_group_size: 512, ..device.fit(target) };
        let run = |variant: Variant| -> Result<_> {
            let plan = compile_variants(&optimised, &[const { Passing::Dense }; 6], &machine, &[variant; 16])?;
            let groups = |action: &Action| if let Action::Launch(launch) = action { launch.groups } else { 0 };
            let shape: Vec<_> = plan.actions().map(groups).collect();
            let texts: Vec<_> = plan.program.kernels.iter().map(|kernel| kernel.code.clone()).collect();
            let settings = Settings { level, machine: &machine, varying: &Default::default() };
            let mut inputs = resident.each_ref().map(|x| Input::Resident(x.stored().resident().unwrap().clone()));
            let mut bits = Vec::new();
            Executable::new(engine, plan, &settings)?.run(engine, &mut inputs, |ty, array| {
                bits.push(engine.read::<u32>(&array.unwrap(), ty.len()).unwrap())
            })?;
            Ok(((shape, texts), bits))
        };
        let (standard, expected) = run(Variant::Standard)?;
        for &variant in &Variant::ALL[1..] {
            let (schedules, bits) = run(variant)?;
            assert!(schedules != standard, "{variant:?} changed nothing on a {:?}", machine.processor);
            assert!(bits == expected, "{variant:?} on a {:?}", machine.processor);
        }
    }
    Ok(())
}
