use std::{
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::servers::{DEADLINE, Identity, Process, free_port};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub port: u16,
    pub process: Process,
    pub folder: TempDir,
}

fn program(name: &str, folder: &TempDir) -> Command {
    let mut command = Command::new(name);
    if folder.path().metadata().unwrap().uid() == NOBODY {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder);
    command
}

impl Postgres {
    /// It offers TLS as `localhost`, with the certificate `cert.pem` in its folder.
    pub fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let [_, key] = Identity::new().save(folder.path());
        std::fs::set_permissions(&key, std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            [folder.path(), &key].iter().for_each(|path| {
                std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap()
            });
        }
        let made = program("initdb", &folder)
            .args([
                "--no-sync",
                "--no-locale",
                "-U",
                "test",
                "-A",
                "trust",
                "data",
            ])
            .output();
        assert!(
            made.expect("initdb is not on the PATH; tests/run finds it")
                .status
                .success()
        );
        // This is in a file and not on the command line, so that a test can override it with ALTER SYSTEM.
        let settings = folder.path().join("data/postgresql.conf");
        std::fs::write(
            &settings,
            std::fs::read_to_string(&settings).unwrap() + "ssl = on\n",
        )
        .unwrap();
        Self {
            process: Self::launch(&folder, port),
            port,
            folder,
        }
    }

    fn launch(folder: &TempDir, port: u16) -> Process {
        let settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "shared_buffers=16MB",
            "ssl_cert_file=../cert.pem",
            "ssl_key_file=../key.pem",
        ];
        let mut command = program("postgres", folder);
        command
            .args(["-D", "data", "-p", &port.to_string()])
            .args(settings.map(|setting| format!("--{setting}")));
        let (process, since) = (
            Process::start(command.stderr(Stdio::null())),
            Instant::now(),
        );
        while !Command::new("pg_isready")
            .args(["-q", "-h", "127.0.0.1", "-p", &port.to_string()])
            .status()
            .unwrap()
            .success()
        {
            assert!(since.elapsed() < DEADLINE, "PostgreSQL does not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        process
    }

    /// A command that runs in the server's folder, as the server's user.
    #[allow(dead_code, reason = "only tests/services uses it")]
    pub fn program(&self, name: &str) -> Command {
        program(name, &self.folder)
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/postgres", self.port)
    }

    pub fn run(&self, sql: &str) {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, sql).unwrap();
        assert!(
            Command::new("psql")
                .args(["-qX", "-v", "ON_ERROR_STOP=1", &self.url(), "-f"])
                .arg(script.path())
                .status()
                .unwrap()
                .success()
        );
    }

    /// Returns the rows of a query, one to a line and with `|` between their columns.
    pub fn select(&self, sql: &str) -> String {
        let output = Command::new("psql")
            .args(["-XAt", &self.url(), "-c", sql])
            .env("PGTZ", "UTC")
            .output();
        super::said(output.unwrap()).unwrap().trim().to_owned()
    }

    /// With no checkpoint, as in a crash.
    pub fn crash(&mut self) {
        self.process.signal("QUIT");
        self.process.exit_status();
    }

    pub fn start_again(&mut self) {
        self.process = Self::launch(&self.folder, self.port);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.folder.path().join("data/postmaster.pid").exists() {
            self.crash();
        }
    }
}
