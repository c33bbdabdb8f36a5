//! Other people's text, made safe to show.

/// Escapes control characters and cuts `text` to about `longest` bytes.
pub fn printable(text: &str, longest: usize) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if shown.len() >= longest {
            shown.push('…');
            break;
        }
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// A key or value that a user typed.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text, 100))
}

/// A message from the API server, a webhook or the kubelet.
pub fn relayed(text: &str) -> String {
    printable(text, 400)
}
