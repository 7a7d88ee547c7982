//! A web server on loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

/// What a client sent.
pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    /// The body.
    pub body: Vec<u8>,
}

/// A whole response. `headers` end in CRLF.
pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let length = body.as_ref().len();
    let head = format!(
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n"
    );
    [head.as_bytes(), body.as_ref()].concat()
}

/// A chat server's whole response.
pub fn reply(text: &str) -> Vec<u8> {
    response(200, "", serde_json::json!({"choices": [{"message": {"content": text}}]}).to_string())
}

/// A chat server, whose `answer` to a prompt is a reply, or `None` for an outage.
pub fn solver(answer: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> String {
    serve(move |request| {
        let body: serde_json::Value = serde_json::from_slice(&request.body).unwrap_or_default();
        match body["messages"][0]["content"].as_str().and_then(&answer) {
            Some(text) => reply(&text),
            None => response(503, "", ""),
        }
    })
}

/// Serves until the tests end, and returns its origin. `answer` gives the raw bytes, so that it
/// can break the protocol.
pub fn serve(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let handle = move |stream: std::net::TcpStream| -> std::io::Result<()> {
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head)? > 2 {}
        head.make_ascii_lowercase();
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        (&stream).write_all(&answer(Request { head, body }))
    };
    std::thread::spawn(move || {
        std::thread::scope(|scope| {
            for stream in listener.incoming().flatten() {
                scope.spawn(|| handle(stream));
            }
        });
    });
    origin
}
