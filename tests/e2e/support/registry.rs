//! A real OCI registry on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::{eventually, json, write};

pub struct Registry {
    pub address: String,
    /// Also a `DOCKER_CONFIG` that is signed in.
    pub folder: tempfile::TempDir,
    process: Child,
}

impl Registry {
    pub async fn start(needs_password: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let path = |name| folder.path().join(name);
        let mut config = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": path("data")}}, "http": {"addr": address}});
        if needs_password {
            // Both are ann:secret.
            write(
                path("passwords"),
                "ann:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW\n",
            );
            write(
                path("config.json"),
                json!({"auths": {&address: {"auth": "YW5uOnNlY3JldA=="}}}).to_string(),
            );
            config["auth"] = json!({"htpasswd": {"realm": "tests", "path": path("passwords")}});
        }
        write(path("registry.yml"), config.to_string());
        let mut command = Command::new("docker-registry");
        let process = command
            .arg("serve")
            .arg(path("registry.yml"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let registry =
            Self { process: process.expect("scripts/test-tools installs it"), address, folder };
        eventually("the registry listens", async || TcpStream::connect(&registry.address).is_ok())
            .await;
        registry
    }

    /// The file in which it keeps these bytes.
    pub fn blob(&self, content: &[u8]) -> PathBuf {
        super::files_under(self.folder.path())
            .into_iter()
            .find(|file| std::fs::read(file).unwrap() == content)
            .unwrap()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
