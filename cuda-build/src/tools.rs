//! The compilers of a build.

use std::sync::Arc;

use cuda_build_toolkit::{Env, Host, Memo, Platform, Result, TargetFolders, Toolkit};

pub(crate) struct Tools {
    pub(crate) toolkit: Arc<Toolkit>,
    pub(crate) host: Host,
    pub(crate) folders: TargetFolders,
    /// Why the host compiler is not the default one.
    pub(crate) host_reason: Option<String>,
}

impl Tools {
    pub(crate) fn find(
        env: &Env,
        toolkit: Toolkit,
        platform: &Platform,
        flags: &[String],
        memo: &dyn Memo,
    ) -> Result<Self> {
        let (host, host_reason) = Host::choose(env, platform, &toolkit, flags, memo)?;
        Ok(Self { folders: TargetFolders::of(&toolkit, platform, env)?, toolkit: Arc::new(toolkit), host, host_reason })
    }
}
