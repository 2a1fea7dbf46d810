//! A webhook's body from the user's own template.

use anyhow::{Context, Result, anyhow, bail};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior, context};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap};

use super::message::{Message, Occasion, trial_incident};
use crate::network::suggestion;
use crate::notify::Links;
use crate::observation::Time;

const NAME: &str = "template";
const VARIABLES: [&str; 5] = ["event", "title", "text", "url", "incident"];

pub struct Template {
    environment: Environment<'static>,
    is_json: bool,
}

impl Template {
    /// Values are escaped as the content type demands, so that no name can break out of its place in the body.
    pub fn new(source: &str, headers: &HeaderMap) -> Result<Self> {
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is = |kind| content_type.to_ascii_lowercase().contains(kind);
        let escape: fn(&str) -> String = match () {
            () if is("json") => inside_json_string,
            () if is("urlencoded") => |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
            () if is("xml") || is("html") => |text| minijinja::HtmlEscape(text).to_string(),
            () => str::to_owned,
        };
        let mut environment = Environment::new();
        // An incident may lack a label or a note that another has.
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_debug(false);
        environment.set_formatter(move |out, _, value| {
            Ok(match value.kind() {
                ValueKind::Undefined | ValueKind::None => Ok(()),
                ValueKind::Bool => write!(out, "{}", value.is_true()),
                _ if value.is_safe() || value.is_number() => write!(out, "{value}"),
                _ => out.write_str(&escape(&value.to_string())),
            }?)
        });
        environment.add_template_owned(NAME, source.to_owned())?;
        let template = Self { environment, is_json: is("json") };
        template.check().map(|()| template)
    }

    /// A slip shows when the config is read, and not at the first incident.
    fn check(&self) -> Result<()> {
        let is_known = |name: &str| VARIABLES.contains(&name) || self.environment.globals().any(|(own, _)| own == name);
        let used = self.environment.get_template(NAME)?.undeclared_variables(false);
        if let Some(name) = used.iter().filter(|name| !is_known(name)).min() {
            let hint = suggestion(name, VARIABLES);
            bail!("the template has only {}, and no `{name}`{hint}", VARIABLES.join(", "));
        }
        [Occasion::Raised, Occasion::Ended].into_iter().try_for_each(|occasion| {
            self.render(&Message::new(occasion, trial_incident(Time(0)), &Links(String::new()))).map(drop)
        })
    }

    pub fn render(&self, message: &Message) -> Result<String> {
        let variables = context! {
            event => Serde(message.occasion),
            title => message.title.clone(),
            text => message.text(),
            url => message.url.clone(),
            incident => Serde(&message.incident),
        };
        let body = self.environment.get_template(NAME)?.render(variables).context("the template fails")?;
        if self.is_json {
            let advice = r#"write text as "{{ title }}" and other values as {{ incident.causes | tojson }}"#;
            serde_json::from_str::<serde::de::IgnoredAny>(&body)
                .map_err(|error| anyhow!("the template does not give JSON ({error}): {advice}"))?;
        }
        Ok(body)
    }
}

fn inside_json_string(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detector::Incident;

    fn rendered(source: &str, content_type: &'static str) -> Result<String> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse()?)]);
        let incident = Incident { summary: "a\", \"b\": <&>\n".into(), ..trial_incident(Time(0)) };
        Template::new(source, &headers)?.render(&Message::new(Occasion::Raised, incident, &Links(String::new())))
    }

    #[test]
    fn text_stays_text_in_every_content_type() {
        let source = r#"["{{ incident.summary }}", {{ incident.summary | tojson }}, "{{ incident.labels.team[0] }}"]"#;
        let texts: Vec<String> = serde_json::from_str(&rendered(source, "application/json").unwrap()).unwrap();
        assert_eq!(texts, ["a\", \"b\": <&>\n", "a\", \"b\": <&>\n", ""]);
        let summary = |content_type| rendered("{{ incident.summary[9:] }}", content_type).unwrap();
        assert_eq!(summary("application/x-www-form-urlencoded"), "%3C%26%3E%0A");
        assert_eq!(summary("text/xml"), "&lt;&amp;&gt;\n");
        assert_eq!(summary("text/plain"), "<&>\n");
    }

    #[test]
    fn slips_are_found_at_once() {
        for (source, expected) in [
            (r#"{"a": "{{ titel }}"}"#, "did you mean `title`?"),
            (r#"{"a": {{ title }}}"#, "does not give JSON"),
            ("{% if %}", "syntax error"),
        ] {
            let error = format!("{:#}", rendered(source, "application/json").unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
