//! The real spool, commit and watermark code, against a faulty store and a fake clock.
//!
//! `LOGFERRY_SEEDS=10000` runs more schedules, and `LOGFERRY_SEED=N` just one.

mod commit;
mod fleet;
mod host;
mod store;

fn for_each_seed(quick: u64, simulate: fn(u64)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let full = (number("LOGFERRY_FULL") == Some(1)).then_some(10_000);
    let seeds = match number("LOGFERRY_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("LOGFERRY_SEEDS").or(full).unwrap_or(quick),
    };
    for seed in seeds {
        assert!(std::panic::catch_unwind(|| simulate(seed)).is_ok(), "LOGFERRY_SEED={seed} fails");
    }
}
