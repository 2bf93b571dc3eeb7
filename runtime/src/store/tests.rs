use std::{thread, time::Duration};

use tempfile::TempDir;

use super::*;

fn open(limit: u64) -> (Store, TempDir) {
    let parent = tempfile::tempdir().unwrap();
    (Store { folder: parent.path().join("new/folder"), limit }, parent)
}

fn age(path: &Path, seconds: u64) -> io::Result<()> {
    File::options().write(true).open(path)?.set_modified(SystemTime::now() - Duration::from_secs(seconds))
}

#[test]
fn an_entry_of_version_1_is_found() -> io::Result<()> {
    let (store, _parent) = open(1000);
    store.create_folder()?;
    fs::write(store.folder.join("1-b7937465-5.arraze-cache"), include_bytes!("sample-1.bin"))?;
    assert_eq!(store.get("a key").as_deref(), Some(&b"its value"[..]));
    Ok(())
}

#[test]
fn any_damage_is_a_miss_and_the_next_writer_mends_it() -> io::Result<()> {
    let (store, _parent) = open(1000);
    store.put("key", b"value");
    let (path, whole) = (store.path("key"), fs::read(store.path("key"))?);
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0x10;
        for damaged in [&whole[..at], &changed] {
            fs::write(&path, damaged)?;
            assert_eq!(store.get("key"), None, "at {at}");
        }
    }
    store.put("key", b"again");
    assert_eq!(store.get("key").as_deref(), Some(&b"again"[..]));
    Ok(())
}

#[test]
fn a_whole_entry_of_another_key_or_a_newer_version_is_a_miss() -> io::Result<()> {
    let (store, _parent) = open(1000);
    store.put("key", b"value");
    fs::copy(store.path("key"), store.path("kez"))?;
    assert_eq!(store.get("kez"), None);

    let mut newer = [&header("key")[..], b"value"].concat();
    newer[MAGIC.len()] += 1;
    newer.extend(crc32fast::hash(&newer).to_le_bytes());
    fs::write(store.path("key"), newer)?;
    assert_eq!(store.get("key"), None);
    Ok(())
}

#[test]
fn what_is_unused_for_longest_makes_room_and_other_files_stay() -> io::Result<()> {
    let (store, _parent) = open(3500);
    for (key, seconds) in [("a", 30), ("b", 20), ("c", 10)] {
        store.put(key, &[0; 1000]);
        age(&store.path(key), seconds)?;
    }
    let (draft, notes) = (store.folder.join(".arraze-1-0.part"), store.folder.join("notes.txt"));
    for path in [&draft, &notes] {
        fs::write(path, [0; 1000])?;
        age(path, 40)?;
    }
    assert!(store.get("a").is_some());
    store.put("d", &[0; 1000]);
    store.put("too large", &[0; 4000]);
    assert_eq!(["a", "b", "c", "d", "too large"].map(|key| store.get(key).is_some()), [true, false, true, true, false]);
    assert_eq!([draft.exists(), notes.exists()], [false, true]);
    Ok(())
}

#[test]
fn a_reader_among_writers_always_finds_a_whole_value() {
    let (store, _parent) = open(1 << 20);
    store.put("key", &[0; 20_000]);
    let write_and_read = |writer: u8| {
        for _ in 0..10 {
            store.put("key", &[writer; 20_000]);
            let value = store.get("key").unwrap();
            assert_eq!(value, [value[0]; 20_000]);
        }
    };
    thread::scope(|scope| (1..5).for_each(|writer| drop(scope.spawn(move || write_and_read(writer)))));
}

#[test]
fn a_folder_that_cannot_be_made_keeps_nothing() -> io::Result<()> {
    let (store, parent) = open(1000);
    fs::write(parent.path().join("new"), "a file")?;
    store.put("key", b"value");
    assert_eq!(store.get("key"), None);
    Ok(())
}
