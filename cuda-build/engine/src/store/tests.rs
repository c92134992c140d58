use std::time::Duration;

use super::*;

fn cache_in(folder: &Path, limit: &str) -> Store {
    let env: Env =
        [("CUDA_BUILD_CACHE", folder.to_str().unwrap()), ("CUDA_BUILD_CACHE_SIZE", limit)].into_iter().collect();
    Store::from_env(&env).unwrap()
}

#[test]
fn every_cut_and_every_flipped_bit_is_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, key) = (cache_in(folder.path(), "1M"), Digest::of(b"key"));
    cache.put(Kind::Ptxas, key, &[b"code", b"", b"log"]);
    assert_eq!(cache.get(Kind::Ptxas, key).unwrap(), [&b"code"[..], b"", b"log"]);
    let path = cache.path(Kind::Ptxas, key).unwrap();
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&whole[..at], &flipped] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(Kind::Ptxas, key), None, "byte {at}");
        }
    }
}

#[test]
fn eviction_keeps_what_was_used_last() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path(), "2.5K");
    let keys = [b"a", b"b", b"c"].map(|name| Digest::of(name));
    for (age, key) in (1..=3).rev().zip(keys) {
        cache.put(Kind::Cicc, key, &[&[0; 1000]]);
        let file = fs::File::options().write(true).open(cache.path(Kind::Cicc, key).unwrap()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age * 60)).unwrap();
    }
    cache.get(Kind::Cicc, keys[0]).unwrap();
    cache.trim();
    assert_eq!(keys.map(|key| cache.get(Kind::Cicc, key).is_some()), [true, false, true]);
}

#[test]
fn a_large_cache_is_trimmed_a_part_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path(), "300000");
    (0..6000u32).for_each(|at| cache.put(Kind::Cicc, Digest::of(&at.to_le_bytes()), &[&[0; 60]]));
    let bytes_after_a_build = || {
        let build = cache_in(folder.path(), "300000");
        build.put(Kind::Cicc, Digest::of(b"new"), &[&[0; 60]]);
        build.trim();
        build.stats().total.bytes
    };
    assert!((500_000..550_000).contains(&bytes_after_a_build()), "a quarter of 600,000 is halved");
    assert!((0..100).any(|_| bytes_after_a_build() <= 300_100));
}

#[test]
fn clear_leaves_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, key) = (cache_in(folder.path(), "1M"), Digest::of(b"key"));
    cache.put(Kind::Output, key, &[b"object"]);
    let others = [folder.path().join("notes.output"), cache.path(Kind::Output, key).unwrap().with_extension("txt")];
    others.iter().for_each(|path| fs::write(path, "mine").unwrap());
    assert_eq!(cache.clear().unwrap().entries, 1);
    assert_eq!(cache.stats().total, Usage::default());
    assert!(others.iter().all(|path| path.exists()));
}

#[test]
fn an_entry_from_before_the_epoch_is_not_used_but_is_cleared() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, key) = (cache_in(folder.path(), "1M"), Digest::of(b"key"));
    let shard = folder.path().join(FORMAT).join(&key.to_string()[..2]);
    fs::create_dir_all(&shard).unwrap();
    entry::write(&mut fs::File::create(shard.join(format!("{key}.cicc"))).unwrap(), key, &[b"ptx"]).unwrap();
    assert_eq!((cache.get(Kind::Cicc, key), cache.clear().unwrap().entries), (None, 1));
}

#[test]
fn sizes() {
    let sizes = ["1024", "2k", "1.5 MiB", "5GB"].map(|text| parse_size(text).unwrap());
    assert_eq!(sizes, [1024, 2048, 3 << 19, 5 << 30]);
    assert!(["big", "-1G", "5 X", "1,5G"].iter().all(|text| parse_size(text).is_err()));
}
