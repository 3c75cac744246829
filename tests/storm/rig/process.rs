//! Child processes, and where and as whom they run.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

const NOBODY: u32 = 65534;

/// Does nothing once the child has been reaped, as its id may then be another's.
#[allow(unsafe_code)]
pub fn signal(child: &Child, signal: i32) {
    if let Some(pid) = child.id() {
        // SAFETY: kill takes no pointers.
        unsafe { libc::kill(pid as i32, signal) };
    }
}

/// A command that inherits no setting which could point it at a real database or gateway.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["PAYONCE", "PG"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub fn spawn_logged(command: &mut Command, log: &Path) -> Result<Child> {
    let log = File::options().create(true).append(true).open(log)?;
    let spawned = command.stdout(log.try_clone()?).stderr(log).spawn();
    spawned.with_context(|| format!("cannot run {:?}", command.as_std().get_program()))
}

pub async fn run(command: &mut Command) -> Result<()> {
    let program = command.as_std().get_program().to_owned();
    let output = command
        .output()
        .await
        .with_context(|| format!("cannot run {program:?}"))?;
    ensure!(
        output.status.success(),
        "{program:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

pub fn log_tail(log: &Path) -> String {
    let text = std::fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(8)..].join("\n")
}

/// The folder of a database's files, and the way to run a program that uses them.
pub struct Disk {
    pub folder: PathBuf,
    user: Option<u32>,
    /// Keeps a private mount alive.
    namespace: Option<Child>,
}

impl Disk {
    /// With `unprivileged`, programs do not run as root, which PostgreSQL refuses.
    pub fn new(folder: PathBuf, unprivileged: bool) -> Result<Self> {
        std::fs::create_dir(&folder)?;
        let user = (unprivileged && folder.metadata()?.uid() == 0).then_some(NOBODY);
        chown(&folder, user, user)?;
        Ok(Self {
            folder,
            user,
            namespace: None,
        })
    }

    /// Makes it a small file system that only our programs see, so that filling it harms no other.
    pub async fn shrink(&mut self, megabytes: u32) -> Result<()> {
        let script =
            format!("mount -t tmpfs -o size={megabytes}m tmpfs \"$0\" && echo && exec cat");
        let mut holder = self
            .command("unshare")
            .args([
                "--user",
                "--map-current-user",
                "--keep-caps",
                "--mount",
                "sh",
                "-c",
                &script,
            ])
            .arg(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run unshare")?;
        let mounted = holder.stdout.as_mut().context("no pipe")?.read_u8().await;
        mounted.context("cannot mount a tmpfs in a user namespace")?;
        self.namespace = Some(holder);
        Ok(())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = match self.namespace.as_ref().and_then(Child::id) {
            None => command(program),
            Some(holder) => {
                let mut inside = command("nsenter");
                inside.args(["--user", "--mount", "--preserve-credentials", "--target"]);
                inside.arg(holder.to_string()).arg(program);
                inside
            }
        };
        if let Some(user) = self.user {
            command.uid(user).gid(user).current_dir("/");
        }
        command
    }

    pub async fn fill(&self) -> Result<()> {
        ensure!(
            self.namespace.is_some(),
            "only a private disk may be filled"
        );
        let filler = format!("of={}", self.folder.join("filler").display());
        let dd = self
            .command("dd")
            .args(["if=/dev/zero", "bs=4k", &filler])
            .env("LC_ALL", "C")
            .output()
            .await?;
        let complaint = String::from_utf8_lossy(&dd.stderr);
        ensure!(
            complaint.contains("No space left"),
            "the disk did not fill: {complaint}"
        );
        Ok(())
    }

    pub async fn free(&self) -> Result<()> {
        run(self.command("rm").arg(self.folder.join("filler"))).await
    }
}
