//! Several devices as one. The pass that splits functions has its own tests, in the compiler.

use arraze::{ErrorKind, Result, prelude::*};

use crate::{
    benchmark::{check_workload, check_workloads, workload_names, workloads},
    support::{assert_close, assert_identical, device, fresh_device, in_child_process, noise},
};

/// Interpreters that split every array into an uneven share, an empty one and the rest.
fn interpreters() -> Result<Device> {
    Device::group([(); 3].map(|()| Device::host()))?.with_weights(&[3.0, 0.0, 1.0])?.with_least_split_bytes(0)
}

/// Two halves of the CPU, or the CPU twice if it cannot be halved.
fn halves() -> Result<Device> {
    Device::open("cpu")?.split(2).map_or_else(|_| Device::open("cpu,cpu"), Device::group)
}

#[test]
fn every_workload_matches_its_reference_on_uneven_and_empty_shares() -> Result<()> {
    check_workloads(&interpreters()?, None);
    Ok(())
}

/// Checks a workload on a group, and that every member had a part in it unless it cannot be split.
fn check_shared(name: &str, group: &Device) {
    check_workload(name, group, None);
    let is_shared = group.members().iter().all(|member| member.stats().launches > 0);
    assert_eq!(is_shared, !["sort", "cholesky"].contains(&name), "{name} on {group}");
}

/// Devices that share a context may share their storage too, and so hide a missing transfer.
fn check_across_contexts<'a>(names: impl Iterator<Item = &'a str>) {
    let child = in_child_process(&[("ARRAZE_SEPARATE_CONTEXTS", "1"), ("ARRAZE_SPLIT_BYTES", "512")], || {
        halves().map(|group| names.for_each(|name| check_shared(name, &group)))
    });
    child.expect_success();
}

#[test]
fn each_kind_of_exchange_works_across_contexts() {
    check_across_contexts(["transpose_add", "logistic_grad", "cumsum", "heat"].into_iter());
}

#[test]
#[ignore = "slow"]
fn every_workload_matches_its_reference_across_contexts() {
    check_across_contexts(workload_names());
}

/// With no GPU, the pair is two halves of the CPU. `ARRAZE_TEST_WORKLOAD` may name the one workload to run.
#[test]
#[ignore = "slow"]
fn every_workload_matches_its_reference_on_a_pair_of_devices() -> Result<()> {
    let group = Device::open("cpu=1,gpu=2").or_else(|_| halves())?.with_least_split_bytes(512)?;
    println!("the pair is {group}");
    match std::env::var("ARRAZE_TEST_WORKLOAD") {
        Ok(name) => check_shared(&name, &group),
        Err(_) => workload_names().for_each(|name| check_shared(name, &group)),
    }
    Ok(())
}

#[test]
fn a_stencil_loop_stays_split_and_exchanges_only_halos() -> Result<()> {
    let group = Device::group([fresh_device(), fresh_device()])?.with_least_split_bytes(64 << 10)?;
    let (start, heat, alone) = (noise((512, 64)), group.jit(workloads::heat), device().jit(workloads::heat));
    let grid = group.upload(&start)?;
    group.reset_stats();
    let later = heat.call(heat.call(&grid)?)?;

    let halos = 100 * 2 * 64 * 4;
    let (stats, explanation) = (group.stats(), heat.explain(&grid)?);
    assert_eq!((stats.exchanged_bytes, stats.uploaded_bytes, stats.downloaded_bytes), (2 * halos, 2 * halos, 0));
    assert_eq!(explanation.exchanged_bytes(), halos);
    assert!(explanation.to_string().contains("member 1 sends 2048 bytes to member 0"), "{explanation}");
    assert!(later.is_on(&group) && !later.is_on(&group.members()[0]));
    assert_close(&later.to_ndarray()?, &alone.call(alone.call(&start)?)?.to_ndarray()?, 1e-6, "heat");
    Ok(())
}

#[test]
fn what_cannot_be_split_runs_on_the_first_member_and_is_explained() -> Result<()> {
    let group = interpreters()?;
    let (sort, line) = (group.jit(|x: Expr1<i32>| x.sort(Axis(0))), line!());
    let sorted = sort.call(array![4, 2, 3, 1])?;
    assert_eq!(sorted.to_ndarray()?, array![1, 2, 3, 4]);
    assert!(sorted.is_on(&group.members()[0]) && !sorted.is_on(&group.members()[2]));
    let explanation = sort.explain(array![4, 2, 3, 1])?.to_string();
    assert!(explanation.contains(&format!("not split: a sort along the split axis at {}:{line}", file!())));
    Ok(())
}

#[test]
fn a_fault_on_one_member_spoils_every_result_and_keeps_its_line() -> Result<()> {
    let pair = Device::group([device(), fresh_device()])?.with_least_split_bytes(0)?;
    for group in [interpreters()?, pair] {
        let look_up = group.jit(|table: Expr1<f32>, at: Expr1<i32>| (table.at(at), table.sum()));
        let (found, total) = look_up.call((array![1.0, 2.0], array![0, 1, 0, 1, 0, 1, 0, 2]))?;
        let negated = group.jit(|x: Expr1<f32>| -x).call(&found)?;
        for error in [found.wait(), total.to_scalar().map(drop), negated.wait()].map(Result::unwrap_err) {
            assert!(error.kind() == ErrorKind::Fault && error.to_string().contains("table.at(at)"), "{error}");
        }
        assert_eq!(look_up.call((array![1.0, 2.0], array![1, 1, 0, 1, 0, 1, 0, 0]))?.1.to_scalar()?, 3.0);
    }
    Ok(())
}

#[test]
fn lengths_that_the_data_decide_survive_splitting() -> Result<()> {
    let group = interpreters()?;
    let doubled = group.jit(|x: Expr1<i32>| x.filter(x.gt(2)) * 2).call(array![5, 1, 3, 2, 9, 4, 0])?;
    assert_eq!(doubled.to_ndarray()?, array![10, 6, 18, 8]);
    let repeated =
        group.jit(|counts: Expr1<i32>| arraze::expand(counts, counts, |count, k| count + k)).call(&doubled)?;
    assert_eq!(
        repeated.to_ndarray()?,
        Array1::from_iter([10, 6, 18, 8].into_iter().flat_map(|count| count..2 * count))
    );
    Ok(())
}

#[test]
fn arrays_of_any_layout_pass_between_a_group_and_other_devices() -> Result<()> {
    let (group, x) = (interpreters()?, noise((7, 5)));
    let turned = group.jit(|x: Expr2<f32>, k: Expr0<f32>| (x.t(), k)).call((x.slice(s![..;-1, ..]), 2.0))?;
    assert_eq!(turned.1.to_scalar()?, 2.0);
    let elsewhere = Device::host().jit(|x: Expr2<f32>| x.t()).call(&turned.0)?;
    let back = group.jit(|x: Expr2<f32>| x.slice(s![..;-1, ..])).call(&elsewhere)?;
    assert_identical(&back.to_ndarray()?, &x, "there and back");
    assert_eq!(
        group.jit(|x: Expr2<f32>| x.sum_axis(Axis(0))).call(Array2::zeros((0, 2)))?.to_ndarray()?,
        array![0.0, 0.0]
    );
    Ok(())
}

#[test]
fn shares_follow_weights_that_are_stated_set_or_measured() -> Result<()> {
    let stated = Device::open("host, cpu")?;
    assert_eq!((stated.kind(), stated.members().len()), (DeviceKind::Group, 2));
    assert!(stated.weights()[0] < stated.weights()[1]);
    let measured = stated.with_measured_weights()?.weights();
    assert!(measured.iter().all(|&weight| weight > 0.0) && (measured[0] + measured[1] - 1.0).abs() < 1e-12);

    let set = Device::open("host=3,host=1")?;
    set.upload(Array1::<u8>::zeros(4 << 20))?;
    let uploaded: Vec<_> = set.members().iter().map(|member| member.stats().uploaded_bytes).collect();
    assert_eq!((uploaded, set.weights()), (vec![3 << 20, 1 << 20], vec![0.75, 0.25]));
    assert_eq!(Device::open("all")?.members().len(), Device::all()?.len() - 1);
    assert_eq!(Device::group([set, stated])?.members().len(), 4);
    Ok(())
}

#[test]
fn a_bad_group_is_an_error_that_says_why() -> Result<()> {
    let pair = Device::open("host,host")?;
    let cases = [
        (Device::group([]), "at least one member"),
        (pair.with_weights(&[1.0]), "needs 2 weights"),
        (pair.with_weights(&[0.0, 0.0]), "not all 0"),
        (pair.with_weights(&[f64::NAN, 1.0]), "finite"),
        (Device::open("host=-1,host=2"), "not negative"),
        (Device::open("host=1,host"), "no number as its weight"),
        (Device::host().with_weights(&[1.0]), "is not a group"),
    ];
    for (outcome, reason) in cases {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(reason), "{error}");
    }
    Ok(())
}
