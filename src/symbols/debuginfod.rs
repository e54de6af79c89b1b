//! Fetches files by build id from the servers in `DEBUGINFOD_URLS`, into the cache that gdb and elfutils use.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use ureq::tls::{RootCerts, TlsConfig};

use super::debug_files::hex;
use super::downloads::{Cached, DEBUG_FILE, Downloads, EXECUTABLE, has_build_id};

/// `DEBUGINFOD_TIMEOUT`: how long a server may take to start answering.
const ANSWER_SECONDS: u64 = 5;
/// `DEBUGINFOD_MAXTIME`: how long all the downloads of one command may take.
const TOTAL_SECONDS: u64 = 60;
/// `DEBUGINFOD_MAXSIZE`.
const FILE_BYTES: u64 = 4 << 30;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

pub struct Debuginfod {
    /// One that fails is not asked again.
    servers: RefCell<Vec<String>>,
    cache: Downloads,
    agent: ureq::Agent,
    time_left: RefCell<Duration>,
    max_bytes: u64,
    tell: fn(&str),
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// As in elfutils, zero lifts a limit.
fn limit(name: &str, default: u64) -> u64 {
    match std::env::var(name).ok().and_then(|value| value.trim().parse().ok()) {
        Some(0) => u64::MAX,
        value => value.unwrap_or(default),
    }
}

fn seconds(name: &str, default: u64) -> Duration {
    Duration::from_secs(limit(name, default).min(u32::MAX.into()))
}

impl Debuginfod {
    /// `tell` is given lines of progress.
    pub fn from_environment(tell: fn(&str)) -> Option<Self> {
        let urls = std::env::var("DEBUGINFOD_URLS").ok()?;
        // Other words are options for checking signatures.
        let servers = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers: Vec<_> = servers.map(|url| url.trim_end_matches('/').to_owned()).collect();
        let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let cache =
            variable("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches()?.join("debuginfod_client")))?;
        let patience = Some(seconds("DEBUGINFOD_TIMEOUT", ANSWER_SECONDS));
        let config = ureq::Agent::config_builder()
            .timeout_resolve(patience)
            .timeout_connect(patience)
            .timeout_recv_response(patience)
            .user_agent(concat!("ldtrace/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        (!servers.is_empty()).then(|| Self {
            servers: servers.into(),
            cache: Downloads(cache),
            agent: config.build().into(),
            time_left: seconds("DEBUGINFOD_MAXTIME", TOTAL_SECONDS).into(),
            max_bytes: limit("DEBUGINFOD_MAXSIZE", FILE_BYTES),
            tell,
        })
    }

    /// `name` is only for progress.
    pub fn debug_file(&self, id: &[u8], name: &str) -> Option<PathBuf> {
        self.fetch(id, DEBUG_FILE, name)
    }

    pub fn executable(&self, id: &[u8], name: &str) -> Option<PathBuf> {
        self.fetch(id, EXECUTABLE, name)
    }

    fn fetch(&self, id: &[u8], kind: &str, name: &str) -> Option<PathBuf> {
        let path = self.cache.path_of(Some(id).filter(|id| !id.is_empty())?, kind);
        match self.cache.look_up(id, kind) {
            Cached::File => return Some(path),
            Cached::Miss => return None,
            Cached::Nothing => {}
        }
        let servers = self.servers.borrow().clone();
        let mut all_said_no = !servers.is_empty();
        for server in servers {
            let (url, start) = (format!("{server}/buildid/{}/{kind}", hex(id)), Instant::now());
            let outcome = self.download(&url, id, kind, name);
            self.time_left.replace_with(|left| left.saturating_sub(start.elapsed()));
            match outcome {
                Ok(true) => return Some(path),
                Ok(false) => {}
                Err(error) => {
                    // A password may be part of the URL.
                    let host = server.rsplit('@').next().unwrap_or_default();
                    (self.tell)(&format!("going on without the debuginfod server {host}: {error:#}"));
                    self.servers.borrow_mut().retain(|other| *other != server);
                    all_said_no = false;
                }
            }
        }
        if all_said_no {
            _ = self.cache.note_miss(&path);
        }
        None
    }

    /// Returns whether the server has the file.
    fn download(&self, url: &str, id: &[u8], kind: &str, name: &str) -> anyhow::Result<bool> {
        let (path, what) = (&self.cache.path_of(id, kind), format!("{kind} for {name}"));
        let mut body: Box<dyn Read> = match url.strip_prefix("file://") {
            Some(local) if Path::new(local).is_file() => Box::new(File::open(local)?),
            Some(_) => return Ok(false),
            None => {
                let time_left = *self.time_left.borrow();
                ensure!(!time_left.is_zero(), "the time allowed by DEBUGINFOD_MAXTIME is up");
                match self.agent.get(url).config().timeout_global(Some(time_left)).build().call() {
                    Err(ureq::Error::StatusCode(404)) => return Ok(false),
                    response => Box::new(response?.into_body().into_reader()),
                }
            }
        };
        (self.tell)(&format!("downloading {what}"));
        let mut file =
            self.cache.new_file_for(path).with_context(|| format!("cannot write {}", path.display()))?;
        let (mut buffer, mut total, mut told) = (vec![0; 64 << 10], 0, Instant::now());
        while let length @ 1.. = body.read(&mut buffer)? {
            total += length as u64;
            ensure!(total <= self.max_bytes, "{what} is larger than DEBUGINFOD_MAXSIZE allows");
            file.write_all(&buffer[..length])?;
            if told.elapsed() >= PROGRESS_INTERVAL {
                (self.tell)(&format!("downloading {what}: {} MB so far", total >> 20));
                told = Instant::now();
            }
        }
        // A proxy's login page must not stay in the cache.
        ensure!(has_build_id(file.path(), id), "what it sent is not an ELF file with that build id");
        self.cache.keep(file, id, kind)?;
        Ok(true)
    }
}
