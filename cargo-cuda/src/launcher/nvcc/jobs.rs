//! How many programs a call may run, and whether its caller has taken one of Cargo's job tokens for it.

use cuda_build_engine::Limits;
use cuda_build_toolkit::Env;
use jobserver::Client;

use super::call::Call;
use super::caller::Caller;
use crate::failure::Result;

pub struct Jobs(Option<Client>);

impl Jobs {
    pub fn inherit() -> Self {
        // SAFETY: this process has opened no file yet, so the descriptors are inherited, and they are checked to be pipes.
        Self(unsafe { Client::from_env_ext(true) }.client.ok())
    }

    pub fn limits(self, env: &Env, caller: &Caller, call: &Call) -> Result<Limits> {
        let Some((_, out_dir)) = &caller.script else {
            // Outside Cargo the caller decides, as it does with nvcc.
            let threads = call.value("--threads").map_or(1, |text| text.parse().unwrap_or(1));
            let jobs = if threads == 0 { crate::process::cores() } else { threads };
            return Ok(Limits {
                jobserver: self.0,
                ..Limits::jobs(jobs.min(env.jobs("CUDA_BUILD_JOBS")?.unwrap_or(jobs)))
            });
        };
        // make takes its tokens from Cargo only if it was told of Cargo's jobserver.
        let server =
            |name| env.text(name)?.split(' ').rfind(|word| word.starts_with("--jobserver-auth=")).map(str::to_owned);
        let has_token = call.is_from_cc() || (caller.is_make && server("MAKEFLAGS") == server("CARGO_MAKEFLAGS"));
        // Where the jobserver cannot be reached, one that has no tokens keeps the call to one program at a time.
        let (has_token, jobserver) = (has_token || self.0.is_none(), self.0.or_else(|| Client::new(0).ok()));
        Ok(Limits { has_token, ..Limits::of_script(env, jobserver, cuda_build::calls::jobs_folder(out_dir))? })
    }
}
