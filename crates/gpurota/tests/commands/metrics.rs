//! Tests `rota metrics --listen` with a plain TCP client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use nix::sys::signal::Signal;

use crate::lab::Lab;

/// A running `rota metrics --listen`. Dropping it ends the process.
struct Exporter {
    process: Child,
    address: String,
}

impl Exporter {
    fn start(lab: &Lab) -> Self {
        let mut process = lab.spawn("rota metrics --listen 127.0.0.1:0");
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim_start_matches("rota: serving http://").trim_end_matches("/metrics\n").into();
        Self { process, address }
    }

    fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: lab\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn metrics_are_served_at_any_path_while_the_daemon_runs() {
    let mut lab = Lab::new();
    let exporter = Exporter::start(&lab);
    for path in ["/metrics", "/"] {
        let response = exporter.get(path);
        assert!(response.starts_with("HTTP/1.1 200 OK\r\n"), "{response}");
        assert!(response.contains("Content-Type: application/openmetrics-text"), "{response}");
        assert!(response.contains("\nrota_gpu_in_service{") && response.ends_with("# EOF\n"), "{response}");
    }
    lab.refused(&format!("rota metrics --listen {}", exporter.address), "cannot listen on");

    lab.end_daemon(Signal::SIGTERM);
    assert!(exporter.get("/metrics").starts_with("HTTP/1.1 503 Service Unavailable\r\n"));
}
