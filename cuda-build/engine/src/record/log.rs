//! What the compilers said besides the output, as records and cache entries hold it.

use crate::event::Message;
use crate::inputs::included::Included;
use crate::inputs::pass_text::PassText;
use crate::store::entry::text;

#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    pub(crate) messages: Vec<Message>,
    pub(crate) included: Included,
    pub(crate) texts: Vec<PassText>,
}

/// A log as the parts of an entry: four for each message, and then the headers and the texts.
pub(crate) fn encode(log: &Log) -> Vec<String> {
    let mut parts = Vec::new();
    for Message { tool, arch, stdout, stderr } in &log.messages {
        parts.extend([
            tool.to_string(),
            arch.map(|arch| arch.to_string()).unwrap_or_default(),
            stdout.clone(),
            stderr.clone(),
        ]);
    }
    parts.push(log.included.0.clone());
    parts.push(log.texts.iter().map(PassText::encode).collect());
    parts
}

pub(crate) fn decode(mut parts: &[Vec<u8>]) -> Option<Log> {
    let mut messages = Vec::new();
    while let [tool, arch, stdout, stderr, rest @ ..] = parts {
        let (tool, arch) = (text(tool).parse().ok()?, text(arch).parse().ok());
        messages.push(Message { tool, arch, stdout: text(stdout), stderr: text(stderr) });
        parts = rest;
    }
    let [included, texts] = parts else { return None };
    let texts = text(texts).lines().filter_map(PassText::decode).collect();
    Some(Log { messages, included: Included(text(included)), texts })
}
