//! A real OCI registry on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::prelude::*;

use super::{Value, eventually, json, write};

pub struct Registry {
    pub address: String,
    /// Also a `DOCKER_CONFIG` that is signed in.
    pub folder: tempfile::TempDir,
    process: Child,
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

impl Registry {
    pub async fn start(needs_password: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (address, mut auth) = (free_address(), None);
        let path = |name| folder.path().join(name);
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
            auth = Some(json!({"htpasswd": {"realm": "tests", "path": path("passwords")}}));
        }
        Self::serve(folder, address, auth).await
    }

    /// One that sends clients to `realm` for a token, and a token that it takes for `repository`.
    pub async fn with_tokens(realm: &str, repository: &str) -> (Self, String) {
        let folder = tempfile::tempdir().unwrap();
        let openssl = |line: &str| {
            let output =
                Command::new("openssl").args(line.split(' ')).current_dir(&folder).output();
            output.ok().filter(|output| output.status.success()).expect(line).stdout
        };
        openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -keyout key -out certificate");
        let certificate = BASE64_STANDARD.encode(openssl("x509 -in certificate -outform DER"));
        let access =
            json!([{"type": "repository", "name": repository, "actions": ["pull", "push"]}]);
        let parts = [
            json!({"typ": "JWT", "alg": "RS256", "x5c": [certificate]}),
            json!({"iss": "tests", "aud": "tests", "sub": "ann", "exp": 1_u64 << 33, "access": access}),
        ];
        let claims = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        write(folder.path().join("claims"), &claims);
        let signature = BASE64_URL_SAFE_NO_PAD.encode(openssl("dgst -sha256 -sign key claims"));
        let auth = json!({"token": {"realm": realm, "service": "tests", "issuer": "tests", "rootcertbundle": folder.path().join("certificate")}});
        (Self::serve(folder, free_address(), Some(auth)).await, format!("{claims}.{signature}"))
    }

    async fn serve(folder: tempfile::TempDir, address: String, auth: Option<Value>) -> Self {
        let path = |name| folder.path().join(name);
        let mut config = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": path("data")}}, "http": {"addr": address}});
        if let Some(auth) = auth {
            config["auth"] = auth;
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
