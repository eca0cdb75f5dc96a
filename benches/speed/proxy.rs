//! A loopback TCP proxy that adds distance: it delays every byte, and limits no rate.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

/// It ends, with its connections, when this is dropped.
pub struct Proxy {
    pub address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(target: SocketAddr, round_trip: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, target, round_trip));
            }
        });
        Ok(Self { address, _task: AbortOnDropHandle::new(task) })
    }
}

async fn relay(client: TcpStream, target: SocketAddr, round_trip: Duration) -> io::Result<()> {
    // A real connection pays for its TCP handshake too.
    sleep(round_trip).await;
    let server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(carry(from_client, to_server, round_trip / 2), carry(from_server, to_client, round_trip / 2))?;
    Ok(())
}

/// Reading goes on while earlier bytes wait, as they would on a wire.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (sender, mut on_the_wire) = mpsc::channel(4096);
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from.read(&mut buffer).await? {
            sender.send((Instant::now() + delay, buffer[..length].to_vec())).await.map_err(io::Error::other)?;
        }
        Ok(())
    };
    let write = async move {
        while let Some((due, bytes)) = on_the_wire.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
