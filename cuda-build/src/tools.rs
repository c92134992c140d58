//! The compilers of a build.

use std::sync::Arc;

use cuda_build_toolkit::{Env, Host, Memo, Platform, Result, TargetFolders, Toolkit, named_host_compiler};

pub(crate) struct Tools {
    pub(crate) toolkit: Arc<Toolkit>,
    pub(crate) host: Host,
    pub(crate) folders: TargetFolders,
}

impl Tools {
    pub(crate) fn find(
        env: &Env,
        toolkit: Toolkit,
        platform: &Platform,
        flags: &[String],
        memo: &dyn Memo,
    ) -> Result<Self> {
        let host = Host::find(env, platform, named_host_compiler(env, flags).as_deref(), memo)?;
        Ok(Self { folders: TargetFolders::of(&toolkit, platform, env)?, toolkit: Arc::new(toolkit), host })
    }
}
