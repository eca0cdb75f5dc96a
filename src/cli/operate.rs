//! The commands that work on a data directory: serving, backing up, and rotating the key.

use std::{
    io::{IsTerminal, Write},
    net::SocketAddr,
    path::PathBuf,
};

use clap::{Args, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

use crate::{
    api,
    config::Config,
    server,
    store::{self, DATABASE_FILE, KeySource, Store},
};

#[derive(Subcommand)]
pub enum Command {
    /// Run the service
    ///
    /// The admin token is KUBEPLAN_ADMIN_TOKEN, or is made once into DIR/admin-token. The data key
    /// is KUBEPLAN_KEY or --key-file, or is made once into DIR/key.
    Serve {
        #[command(flatten)]
        data: Data,
        /// The address to listen on [default: 127.0.0.1:8080]
        #[arg(long, env = "KUBEPLAN_LISTEN", value_name = "IP:PORT")]
        listen: Option<SocketAddr>,
        /// The address under which people reach the service, for links
        #[arg(long, env = "KUBEPLAN_PUBLIC_URL", value_name = "URL")]
        public_url: Option<String>,
        /// Start a control plane on this machine, and use no other cluster
        #[arg(long)]
        sandbox: bool,
        /// Text on a terminal, and JSON otherwise
        #[arg(long, env = "KUBEPLAN_LOG_FORMAT")]
        log_format: Option<LogFormat>,
    },
    /// Copy the database to a new file, while the service runs
    Backup {
        #[command(flatten)]
        data: Data,
        /// The copy. It opens only with the data key, which is not in it
        file: PathBuf,
    },
    /// Encrypt the database with a new key, while the service is stopped
    RotateKey {
        #[command(flatten)]
        data: Data,
        /// The new key. Without this, one is made in the data directory
        #[arg(long, value_name = "FILE")]
        new_key_file: Option<PathBuf>,
    },
    /// Print the OpenAPI document
    Openapi,
}

#[derive(Args)]
pub struct Data {
    /// Where the database is kept [default: kubeplan-data]
    #[arg(long, env = "KUBEPLAN_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A TOML configuration file
    #[arg(long, env = "KUBEPLAN_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The data key: 32 bytes in base64
    #[arg(long, env = "KUBEPLAN_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Data {
    fn load(self) -> anyhow::Result<(Config, KeySource)> {
        let file = Config::load(self.config.as_deref())?;
        let key = (self.key_file.map(KeySource::File))
            .or_else(|| std::env::var("KUBEPLAN_KEY").ok().map(KeySource::Text))
            .or_else(|| file.key_file.clone().map(KeySource::File));
        Ok((Config { data_dir: self.data_dir.unwrap_or(file.data_dir), ..file }, key.unwrap_or_default()))
    }
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve { data, listen, public_url, sandbox, log_format } => {
                start_logging(log_format);
                let (file, key) = data.load()?;
                let config = Config {
                    listen: listen.unwrap_or(file.listen),
                    public_url: public_url.or(file.public_url),
                    ..file
                };
                let admin_token = std::env::var("KUBEPLAN_ADMIN_TOKEN").ok().filter(|token| !token.is_empty());
                server::serve(config, &key, admin_token, sandbox).await?;
            }
            Self::Backup { data, file } => {
                store::backup(&data.load()?.0.data_dir, &file).await?;
                println!(
                    "Wrote {}. It opens only with the data key, so keep that too, in another place.",
                    file.display()
                );
            }
            Self::RotateKey { data, new_key_file } => {
                let (Config { data_dir, .. }, key) = data.load()?;
                anyhow::ensure!(
                    data_dir.join(DATABASE_FILE).exists(),
                    "there is no database in {}",
                    data_dir.display()
                );
                anyhow::ensure!(
                    new_key_file.is_some() || matches!(key, KeySource::DataDirectory),
                    "the key is supplied from outside, so supply the new one too, with --new-key-file"
                );
                Store::open(&data_dir, &key)
                    .await?
                    .rotate_key(&data_dir, &new_key_file.map(KeySource::File).unwrap_or_default())
                    .await?;
                println!("The database now opens only with the new key. Earlier backups still need the old one.");
            }
            Self::Openapi => writeln!(std::io::stdout(), "{}", api::openapi().to_pretty_json()?)?,
        }
        Ok(())
    }
}

/// `KUBEPLAN_LOG` sets kubeplan's own level. Libraries stay at warnings: below that they log bodies.
fn start_logging(format: Option<LogFormat>) {
    let level = std::env::var("KUBEPLAN_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::INFO);
    let is_terminal = std::io::stderr().is_terminal();
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("warn,kube_client=off,kubeplan={level}")))
        .with_writer(std::io::stderr)
        // A line that cannot be written, as on a full disk, would be reported by a print that panics.
        .log_internal_errors(false)
        .with_target(false);
    match format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Text => logs.with_ansi(is_terminal).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}
