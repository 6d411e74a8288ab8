//! A proxy in front of a real Redis, through which a test can watch, refuse or reword single commands.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use redis::{Cmd, FromRedisValue, Parser, Value};

/// One command on its way to the real server.
pub struct Call<'a> {
    /// The command's name, and then its arguments.
    pub words: Vec<Vec<u8>>,
    server: &'a mut TcpStream,
}

impl Call<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.words[0].eq_ignore_ascii_case(name.as_bytes())
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.words
            .iter()
            .any(|word| word.windows(text.len()).any(|part| part == text.as_bytes()))
    }

    /// Returns the real server's answer.
    pub fn forward(&mut self) -> Value {
        self.server
            .write_all(&Cmd::new().arg(&self.words).get_packed_command())
            .ok();
        Parser::new()
            .parse_value(&mut *self.server)
            .unwrap_or_else(|_| refusal("ERR the server is gone"))
    }
}

/// An error as Redis would send it. `text` starts with the error's code.
pub fn refusal(text: &str) -> Value {
    redis::parse_redis_value(format!("-{text}\r\n").as_bytes()).unwrap()
}

/// Listens in front of the Redis at `target`, and answers each command with what `answer` gives. Returns its URL.
pub fn stand_in(target: u16, answer: impl Fn(Call) -> Value + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || serve(client, target, &*answer));
        }
    });
    url
}

fn serve(
    mut client: TcpStream,
    target: u16,
    answer: &dyn Fn(Call) -> Value,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut requests = Parser::new();
    while let Ok(Value::Array(words)) = requests.parse_value(&mut client) {
        let words = words
            .into_iter()
            .map(|word| Vec::from_redis_value(word).unwrap())
            .collect();
        client.write_all(&encoded(&answer(Call {
            words,
            server: &mut server,
        })))?;
    }
    Ok(())
}

fn encoded(value: &Value) -> Vec<u8> {
    match value {
        Value::Nil => b"$-1\r\n".into(),
        Value::Okay => b"+OK\r\n".into(),
        Value::Int(number) => format!(":{number}\r\n").into(),
        Value::SimpleString(text) => format!("+{text}\r\n").into(),
        Value::ServerError(error) => format!(
            "-{} {}\r\n",
            error.code(),
            error.details().unwrap_or_default()
        )
        .into(),
        Value::BulkString(bytes) => {
            [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
        }
        Value::Array(items) => {
            let mut bytes = format!("*{}\r\n", items.len()).into_bytes();
            items.iter().for_each(|item| bytes.extend(encoded(item)));
            bytes
        }
        other => panic!("{other:?} is not RESP2"),
    }
}
