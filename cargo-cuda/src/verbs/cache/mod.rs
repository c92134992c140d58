//! `cargo cuda cache`

use cuda_build_engine::Store;
use serde_json::json;

use crate::failure::{Exit, Failure, Result};
use crate::remote::Ledger;
use crate::ui::{self, Format};

/// Show or empty the cache of compiled kernels
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cargo cuda cache stats\n  CUDA_BUILD_CACHE=/ci/kernels cargo cuda cache clear")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// How to print the result
    #[arg(long, global = true, value_name = "FORMAT", value_enum, default_value_t)]
    message_format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show where the cache is, and what it holds
    Stats,
    /// Delete the cache's entries, and nothing else in its folder
    Clear,
}

pub fn run(args: &Args) -> Result<Exit> {
    let cache = Store::from_env(&crate::project::variables())?;
    let off =
        || Failure::unavailable("the cache is off").help("set CUDA_BUILD_CACHE to a folder, or unset it and set HOME");
    let folder = cache.folder().ok_or_else(off)?.to_string_lossy();
    let is_json = args.message_format == Format::Json;
    let ledger = Ledger::new(&crate::project::variables(), None);
    match args.action {
        Action::Clear => match cache.clear().inspect(|_| ledger.clear())? {
            gone if is_json => {
                ui::json("cache-cleared", &json!({ "folder": folder, "entries": gone.entries, "bytes": gone.bytes }))
            }
            gone => outln!("Removed {} entries, {}, from {folder}", gone.entries, ui::bytes(gone.bytes)),
        },
        Action::Stats => {
            let stats = cache.stats();
            let (entries, bytes, limit) = (stats.total.entries, stats.total.bytes, cache.limit());
            if is_json {
                let kinds = stats
                    .kinds
                    .iter()
                    .map(|(kind, usage)| (kind.to_string(), json!({ "entries": usage.entries, "bytes": usage.bytes })));
                let kinds = serde_json::Map::from_iter(kinds);
                ui::json(
                    "cache",
                    &json!({ "folder": folder, "entries": entries, "bytes": bytes, "limit_bytes": limit, "kinds": kinds, "remote": ledger.total() }),
                );
                return Ok(Exit::Clean);
            }
            outln!("{folder}: {entries} entries, {} of at most {}", ui::bytes(bytes), ui::bytes(limit));
            let mut table = ui::table(&["kind", ">entries", ">size"]);
            table.add_rows(
                stats
                    .kinds
                    .iter()
                    .map(|(kind, usage)| [kind.to_string(), usage.entries.to_string(), ui::bytes(usage.bytes)]),
            );
            if !table.is_empty() {
                outln!("{}", table.trim_fmt());
            }
            ledger.total().iter().for_each(|counts| outln!("remote: {counts}"));
        }
    }
    Ok(Exit::Clean)
}
