use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
};

/// `GRANDSTAND_BINARY` names another build to test, such as that of an earlier release.
pub fn grandstand(arguments: &[&str]) -> Command {
    let binary = std::env::var_os("GRANDSTAND_BINARY")
        .unwrap_or_else(|| env!("CARGO_BIN_EXE_grandstand").into());
    let mut command = Command::new(binary);
    // Away from any grandstand.toml in the checkout.
    command
        .args(arguments)
        .current_dir(env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        super::stalls::watch();
        let mut child = command
            .stdout(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            stdout: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn resident_kb(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix("VmRSS:")?
                    .trim_end_matches("kB")
                    .trim()
                    .parse()
                    .ok()
            })
            .unwrap()
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id()))
            .unwrap()
            .count()
    }

    pub fn line_with(&mut self, text: &str) -> String {
        self.stdout
            .by_ref()
            .take(10_000)
            .map(Result::unwrap)
            .find(|line| line.contains(text))
            .expect(text)
    }

    /// The address in the next link that it prints.
    pub fn address(&mut self) -> std::net::SocketAddr {
        self.line_with("://")
            .split('/')
            .nth(2)
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.id())])
                .status()
                .unwrap()
                .success()
        );
        // A process stops only once one of its threads has run to take the signal, and the others go on until then.
        while name == "STOP" && self.has_running_thread() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    fn has_running_thread(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id()));
        threads.into_iter().flatten().flatten().any(|thread| {
            let status = std::fs::read_to_string(thread.path().join("status")).unwrap_or_default();
            ["R", "S", "D"]
                .iter()
                .any(|state| status.contains(&format!("State:\t{state}")))
        })
    }

    pub fn exit_status(&mut self) -> std::process::ExitStatus {
        let since = std::time::Instant::now();
        loop {
            match self.child.try_wait().unwrap() {
                Some(status) => return status,
                None => assert!(since.elapsed() < super::DEADLINE, "the process goes on"),
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
