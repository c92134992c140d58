//! The last step for a library: the host compiler makes an object of what the other steps wrote.

use super::recipe::Step;
use super::{Graph, Result, STUB};
use crate::cache::Kind;
use crate::run::tokens::Urgency;
use cuda_build_toolkit::digest::{Digest, Key};
use cuda_build_toolkit::flags;

impl Graph<'_> {
    pub(super) fn host_compile(&self, step: &Step) -> Result<String> {
        match self.host_key(step)? {
            Some(key) => self.cached(Kind::Host, key, Urgency::Unblock, None, step, &[step.output()]),
            None => {
                let _token = self.session.token(Urgency::Unblock)?;
                self.execute(&Kind::Host.to_string(), None, step)
            }
        }
    }

    /// Its source is cudafe++'s output, in which the user's headers are already expanded. That includes
    /// the stub, and the stub the fatbin's C form. There is no key if anything else may be read.
    fn host_key(&self, step: &Step) -> Result<Option<Digest>> {
        let (Some((_, front)), Some(fatbinary)) = (&self.recipe.host, &self.recipe.fatbinary) else { return Ok(None) };
        let fatbin = flags::values(&fatbinary.arguments, &["--embedded-fatbin"]).pop();
        let (Some(source), Some(stub), Some(fatbin)) = (front.value("--gen_c_file_name"), front.value(STUB), fatbin)
        else {
            return Ok(None);
        };
        let _token = self.session.token(Urgency::Unblock)?;
        let text = self.read(source)?;
        if !step.has(source) || String::from_utf8_lossy(&text).contains(".incbin") {
            return Ok(None);
        }

        let (tools, folder) = (self.session.runner.tools, self.session.folder().to_string_lossy());
        let mut key = Key::new("host step");
        key.digest(tools.toolkit.identity()).digest(tools.host.identity).digest(tools.variables);
        key.digest(self.session.given).digest(Digest::of(&text));
        key.digest(self.measure(stub)?.0).digest(self.measure(&fatbin)?.0);
        step.arguments.iter().for_each(|argument| _ = key.text(&argument.replace(&*folder, "")));
        Ok(Some(key.finish()))
    }
}
