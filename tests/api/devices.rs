//! Finding and opening devices, and living in one process with their drivers.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{device, fresh_device, in_child_process};

fn double(device: &Device) -> Result<()> {
    let doubled = device.jit(|x: Expr1<f32>| 2.0 * x + 1.0).call(&array![1.0, 2.0])?;
    assert_eq!(doubled.to_ndarray()?, array![3.0, 5.0]);
    Ok(())
}

#[test]
fn all_lists_the_best_first_and_each_opens_by_the_name_that_it_shows() -> Result<()> {
    let all = Device::all()?;
    let order = [DeviceKind::Gpu, DeviceKind::Accelerator, DeviceKind::Cpu, DeviceKind::Host];
    assert!(all.is_sorted_by_key(|device| order.iter().position(|&kind| kind == device.kind())));
    assert_eq!(all.last().map(Device::kind), Some(DeviceKind::Host));
    for device in all {
        let again = Device::open(device.to_string().split(' ').next().unwrap())?;
        assert_eq!((again.name(), again.kind(), again.target()), (device.name(), device.kind(), device.target()));
        assert!(device.compute_units() >= 1);
        assert!(again != device && device.clone() == device);
    }
    Ok(())
}

#[test]
fn an_absent_device_is_an_error_that_lists_those_that_are_there() {
    for name in ["gpu:99", "tpu", "", "cpu:", "cpu:-1", "host:1", "cpu,,host", "cpu,tpu"] {
        let error = Device::open(name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        for part in [&format!("`{name}`"), device().name(), "host", "install"] {
            assert!(error.to_string().contains(part), "no `{part}` in:\n{error}");
        }
    }
}

#[test]
fn the_environment_chooses_a_device_silently() {
    let child = in_child_process(&[("ARRAZE_DEVICE", "host")], || {
        assert_eq!(Device::auto()?.kind(), DeviceKind::Host);
        double(&Device::open("auto")?)
    });
    assert_eq!(child.expect_success(), "");
}

#[test]
fn a_wrong_name_in_the_environment_is_never_replaced_by_another() {
    let child = in_child_process(&[("ARRAZE_DEVICE", "gpu:99")], || {
        let message = Device::auto().unwrap_err().to_string();
        assert!(message.contains("`gpu:99`") && message.contains("ARRAZE_DEVICE"), "{message}");
        Ok(())
    });
    child.expect_success();
}

#[test]
fn with_no_driver_the_interpreter_stands_in_with_one_warning() -> Result<()> {
    // An empty list of drivers, for either of the usual loaders.
    let empty = concat!(env!("CARGO_TARGET_TMPDIR"), "/no-drivers");
    std::fs::create_dir_all(empty)?;
    let child = in_child_process(&[("OCL_ICD_VENDORS", empty), ("OCL_ICD_FILENAMES", "")], || {
        for _ in 0..2 {
            assert_eq!(Device::auto()?.kind(), DeviceKind::Host);
        }
        double(&Device::auto()?)?;
        assert_eq!(Device::all()?.len(), 1);
        let message = Device::open("cpu").unwrap_err().to_string();
        assert!(message.contains("no OpenCL driver") && message.contains("pocl-opencl-icd"), "{message}");
        assert_eq!(Device::offline(Target::gpu()).jit(|x: Expr1<f32>| -x).explain(&array![1.0])?.kernels().len(), 1);
        Ok(())
    });
    let stderr = child.expect_success();
    assert_eq!(stderr.matches("warning:").count(), 1, "{stderr}");
    assert!(stderr.contains("pocl-opencl-icd"), "{stderr}");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_opencl_library_the_error_says_what_to_install() -> Result<()> {
    // The dynamic linker gives up at the first file of this name, so an empty one hides the system's.
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/no-library");
    std::fs::create_dir_all(folder)?;
    std::fs::write(format!("{folder}/libOpenCL.so.1"), "")?;
    let child = in_child_process(&[("LD_LIBRARY_PATH", folder), ("OPENCL_DYLIB_PATH", "nowhere")], || {
        let message = Device::open("cpu").unwrap_err().to_string();
        assert!(message.contains("no OpenCL library") && message.contains("ocl-icd-libopencl1"), "{message}");
        assert_eq!(Device::auto()?.kind(), DeviceKind::Host);
        double(&Device::auto()?)
    });
    child.expect_success();
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn pocls_threads_are_pinned_once_it_is_opened_with_every_core() {
    use std::{collections::BTreeSet, env, fs, path::Path};
    let cores_of = |thread: &Path| {
        let status = fs::read_to_string(thread.join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
    };
    let name_of = |thread: &Path| fs::read_to_string(thread.join("comm")).unwrap();
    let own = || (cores_of("/proc/thread-self".as_ref()), name_of("/proc/thread-self".as_ref()));
    let before = own();
    let pinned = || -> BTreeSet<String> {
        let threads = fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path());
        let drivers = threads.filter(|thread| name_of(thread) == "arraze-opencl\n");
        drivers.map(|thread| cores_of(&thread)).filter(|cores| *cores != before.0).collect()
    };
    let one_core = [("POCL_AFFINITY", ""), ("POCL_MAX_PTHREAD_COUNT", "1"), ("POCL_CPU_MAX_CU_COUNT", "1")];
    for variables in [&[("POCL_AFFINITY", "")][..], &[("POCL_AFFINITY", "0")], &one_core] {
        let child = in_child_process(variables, || {
            assert!(Device::open("gpu:999").is_err());
            assert_eq!(pinned(), BTreeSet::new(), "a search for a GPU pins nothing");
            let device = Device::open("cpu")?;
            assert_eq!(own(), before);

            let units = device.compute_units();
            let is_pocl = ["pthread", "cpu"].iter().any(|driver| device.name().starts_with(driver));
            if units == 1 || env::var("POCL_AFFINITY").unwrap() == "0" {
                assert_eq!(pinned(), BTreeSet::new());
            } else if is_pocl && before.0 == format!("0-{}", units - 1) {
                assert_eq!(pinned(), (0..units).map(|core| core.to_string()).collect());
            } else {
                crate::support::say_skipped("the CPU device is not PoCL on all of this process's cores");
            }
            double(&device)
        });
        eprint!("{}", child.expect_success());
    }
}

#[test]
fn racing_threads_find_the_driver_which_prints_nothing() {
    let child = in_child_process(&[("POCL_KERNEL_CACHE", "0")], || {
        let threads: Vec<_> = (0..8).map(|_| std::thread::spawn(Device::auto)).collect();
        let devices = threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()?;
        for device in &devices {
            assert_ne!(device.kind(), DeviceKind::Host);
            assert_eq!(device.upload(&array![1, 2])?.to_ndarray()?, array![1, 2]);
        }
        double(&devices[0])
    });
    assert_eq!(child.expect_success(), "");
}

#[cfg(target_os = "linux")]
#[test]
fn the_driver_takes_none_of_the_programs_signals() {
    fn standard_signals_caught() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff
    }
    let child = in_child_process(&[("POCL_KERNEL_CACHE", "0")], || {
        let before = standard_signals_caught();
        for device in Device::all()?.iter().chain([&Device::auto()?]) {
            double(device)?;
        }
        assert_eq!(standard_signals_caught(), before);
        Ok(())
    });
    child.expect_success();
}

#[test]
fn an_offline_device_neither_runs_nor_holds() {
    let offline = Device::offline(Target::gpu());
    assert_eq!((offline.kind(), offline.target()), (DeviceKind::Gpu, Target::gpu()));
    for error in [double(&offline).unwrap_err(), offline.upload(&array![1]).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("offline"), "{error}");
    }
}

#[test]
fn an_array_of_another_device_is_fetched() -> Result<()> {
    for (from, to) in [(fresh_device(), fresh_device()), (Device::host(), fresh_device()), (device(), Device::host())] {
        let x = from.upload(&array![1.0_f32, 2.0])?;
        let y = to.jit(|x: Expr1<f32>| 2.0 * x + 1.0).call(&x)?;
        assert_eq!((x.device(), y.device()), (&from, &to));
        assert_eq!(y.to_ndarray()?, array![3.0, 5.0]);
        assert_eq!(to.upload(&x)?.to_ndarray()?, array![1.0, 2.0]);
        to.upload(&y)?;
        assert_eq!(to.stats().uploaded_bytes, 8, "`x` came once, and `y` was there");
    }
    Ok(())
}

#[test]
fn arrays_and_downloads_outlive_their_device_and_function() -> Result<()> {
    let y = fresh_device().jit(|x: Expr1<f32>| 2.0 * x + 1.0).call(array![1.0, 2.0])?;
    assert_eq!(y.to_ndarray()?, array![3.0, 5.0]);
    assert_eq!(download(y).wait()?, array![3.0, 5.0]);
    Ok(())
}
