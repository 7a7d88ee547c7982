//! A model's own chat template.

use bytes::Bytes;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, context};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::render::defuse::Defuser;
use crate::{Error, Result};

const TEMPLATE: &str = "chat";

/// One turn of a conversation, as the OpenAI API has it too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    /// What was said.
    pub content: String,
}

impl Message {
    /// A turn of `role`'s.
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }
}

/// The files that say how a decoder converses.
#[derive(Clone)]
pub struct ChatFiles {
    /// `tokenizer_config.json`
    pub tokenizer_config: Bytes,
    /// `chat_template.jinja`, where newer releases of transformers keep the template.
    pub template: Option<Bytes>,
    /// `generation_config.json`. Only its end tokens are used, never its sampling settings.
    pub generation_config: Option<Bytes>,
}

impl ChatFiles {
    /// Those that there are, by name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &Bytes)> {
        let files = [
            ("tokenizer_config.json", Some(&self.tokenizer_config)),
            ("chat_template.jinja", self.template.as_ref()),
            ("generation_config.json", self.generation_config.as_ref()),
        ];
        files.into_iter().filter_map(|(name, bytes)| Some((name, bytes?)))
    }
}

pub(super) struct Chat {
    templates: Environment<'static>,
    special_tokens: Defuser,
    pub stops: Vec<u32>,
}

impl Chat {
    pub fn new(files: &ChatFiles, tokenizer: &tokenizers::Tokenizer) -> Result<Self> {
        let config: Value = serde_json::from_slice(&files.tokenizer_config)
            .map_err(Error::model("tokenizer_config.json"))?;
        let template = match (&files.template, &config["chat_template"]) {
            (Some(file), _) => str::from_utf8(file).ok(),
            (None, Value::Array(named)) => named
                .iter()
                .find(|one| one["name"] == "default")
                .and_then(|one| one["template"].as_str()),
            (None, template) => template.as_str(),
        };
        let template = template.ok_or_else(|| {
            Error::Model("the model has no chat template; use an instruction-tuned one".into())
        })?;
        let token = |name: &str| {
            config[name]
                .as_str()
                .or(config[name]["content"].as_str())
                .unwrap_or_default()
                .to_owned()
        };

        let mut templates = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        templates.set_syntax(syntax.map_err(Error::model("the chat template"))?);
        templates.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        templates.add_function("raise_exception", |cause: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, cause))
        });
        ["bos_token", "eos_token"]
            .into_iter()
            .for_each(|name| templates.add_global(name, token(name)));
        templates
            .add_template_owned(TEMPLATE, template.to_owned())
            .map_err(Error::model("the chat template"))?;

        let generation: Value = (files.generation_config.as_ref())
            .map_or(Ok(Value::Null), |file| serde_json::from_slice(file))
            .map_err(Error::model("generation_config.json"))?;
        let ends = &generation["eos_token_id"];
        let ends = ends
            .as_array()
            .map_or(std::slice::from_ref(ends), Vec::as_slice)
            .iter()
            .filter_map(|id| Some(id.as_u64()? as u32));
        let stops = ends.chain(tokenizer.token_to_id(&token("eos_token"))).collect();

        // Some models add runs of spaces as tokens, and those are harmless.
        let added = tokenizer.get_added_tokens_decoder().into_values();
        let controls = added.filter(|token| token.special || token.content.starts_with('<'));
        let patterns: Vec<_> =
            controls.map(|token| regex::escape(&token.content)).chain([r"<\|".into()]).collect();
        Ok(Self { templates, special_tokens: Defuser::new(&patterns.join("|")), stops })
    }

    /// The conversation up to the assistant's turn. Nothing in a message becomes a control token.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let defuse = |message: &Message| {
            Message::new(&message.role, self.special_tokens.defuse(&message.content))
        };
        let messages = Serde(messages.iter().map(defuse).collect::<Vec<_>>());
        let values = context! { messages, add_generation_prompt => true, enable_thinking => false };
        self.templates
            .get_template(TEMPLATE)
            .and_then(|template| template.render(values))
            .map_err(Error::model("the chat template"))
    }
}
