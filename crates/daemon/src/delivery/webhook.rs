//! Posts to a chat's incoming webhook. Text that users wrote can't become a link or a mention there.

use config::{Webhook, WebhookFormat};
use model::text::{join, printable};
use serde_json::{Value, json};

use super::{DeliveryError, Message};

pub(super) fn send(
    hook: &Webhook,
    authorities: Option<&str>,
    site: &str,
    message: &Message,
) -> Result<(), DeliveryError> {
    let agent = context::http::agent(authorities);
    let body =
        payload(hook.format, &format!("[{site}] {}", printable(&message.subject)), &message.body).to_string();
    match agent
        .post(&hook.url.0)
        .content_type("application/json")
        .send(body)
        .map(|response| response.status())
    {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) if status.is_server_error() || [408, 429].contains(&status.as_u16()) => {
            Err(DeliveryError::Temporary(format!("the webhook answered {status}")))
        }
        Ok(status) => Err(DeliveryError::Permanent(format!("the webhook answered {status}"))),
        Err(error) => Err(DeliveryError::Temporary(error.to_string().replace(&hook.url.0, &hook.name))),
    }
}

/// Returns the JSON that this chat service expects, with the subject and the body as plain text.
fn payload(format: WebhookFormat, subject: &str, body: &str) -> Value {
    let body = join(body.lines().map(printable), "\n");
    match format {
        WebhookFormat::Slack => {
            let block = |text: &str| {
                let text: String = text.chars().take(3000).collect();
                json!({ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } })
            };
            let preview = subject.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({ "text": preview, "mrkdwn": false, "blocks": [block(subject), block(&body)] })
        }
        // Nothing in a block of code is marked up, or mentions anyone.
        WebhookFormat::Mattermost => {
            json!({ "text": format!("~~~\n{}\n~~~", format!("{subject}\n{body}").replace("~~~", "~ ~ ~")) })
        }
        WebhookFormat::Teams => {
            let block = |text: &str, weight| {
                let run = json!({ "type": "TextRun", "text": text, "weight": weight });
                json!({ "type": "RichTextBlock", "inlines": [run] })
            };
            let blocks: Vec<Value> = [block(subject, "Bolder")]
                .into_iter()
                .chain(body.lines().map(|line| block(line, "Default")))
                .collect();
            let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": blocks });
            let attachment =
                json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
            json!({ "type": "message", "attachments": [attachment] })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        let subject = "<!channel> & co";
        let body = "~~~\n@all [a](b)";
        let slack = payload(WebhookFormat::Slack, subject, body);
        assert_eq!(
            (&slack["text"], &slack["blocks"][1]["text"]["type"]),
            (&json!("&lt;!channel&gt; &amp; co"), &json!("plain_text"))
        );
        assert_eq!(
            payload(WebhookFormat::Mattermost, subject, body)["text"],
            "~~~\n<!channel> & co\n~ ~ ~\n@all [a](b)\n~~~"
        );
        let teams = payload(WebhookFormat::Teams, subject, body);
        assert_eq!(teams["attachments"][0]["content"]["body"][2]["inlines"][0]["text"], "@all [a](b)");
    }
}
