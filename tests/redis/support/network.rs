use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

/// A way to a port, with at most 8 MB/s of answers per connection, that can go silent. Connections that the silence
/// catches never speak again, and never close. It can also refuse, which closes them.
pub struct Network {
    pub port: u16,
    is_silent: watch::Sender<bool>,
    is_refusing: watch::Sender<bool>,
}

impl Network {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, (is_silent, state)) =
            (listener.local_addr().unwrap().port(), watch::channel(false));
        let (is_refusing, refusal) = watch::channel(false);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut state = state.clone();
                let mut refusal = refusal.clone();
                tokio::spawn(async move {
                    let Ok(mut server) = TcpStream::connect(("127.0.0.1", target)).await else {
                        return;
                    };
                    [&client, &server]
                        .iter()
                        .for_each(|socket| socket.set_nodelay(true).unwrap());
                    tokio::select! {
                        biased;
                        () = async { drop(state.wait_for(|is_silent| *is_silent).await) } => std::future::pending().await,
                        _ = async { refusal.wait_for(|is_refusing| *is_refusing).await.is_ok() } => {}
                        () = carry(&mut client, &mut server) => {}
                    }
                });
            }
        });
        Self {
            port,
            is_silent,
            is_refusing,
        }
    }

    pub fn set_refusing(&self, is_refusing: bool) {
        self.is_refusing.send_replace(is_refusing);
    }

    pub fn set_silent(&self, is_silent: bool) {
        self.is_silent.send_replace(is_silent);
    }
}

async fn carry(client: &mut TcpStream, server: &mut TcpStream) {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let answers = async {
        let mut buffer = vec![0; 64_000];
        while let Ok(count @ 1..) = from_server.read(&mut buffer).await {
            to_client.write_all(&buffer[..count]).await.ok();
            tokio::time::sleep(std::time::Duration::from_micros(count as u64 / 8)).await;
        }
    };
    tokio::select! {
        () = answers => {}
        _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
    }
}
