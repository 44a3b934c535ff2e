//! Each machine's key, and checking the other end's. There are no certificates: each end is told the other's
//! fingerprint.

use std::io;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::Ed25519KeyPair;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

/// The SHA-256 hash of a public key.
pub type Fingerprint = [u8; 32];

pub(crate) fn fingerprint(public: &[u8]) -> Fingerprint {
    std::array::from_fn(|at| digest(&SHA256, public).as_ref()[at])
}

#[expect(deprecated, reason = "the other provider, aws-lc, is a large C library to build")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A machine's Ed25519 key pair.
#[derive(Clone)]
pub struct Key(pub(crate) Arc<CertifiedKey>);

impl Key {
    /// Returns a new secret key in PKCS #8 form, which [`Self::read`] takes.
    pub fn generate() -> io::Result<Vec<u8>> {
        let made = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new());
        made.map(|key| key.as_ref().to_vec())
            .map_err(|_| io::Error::other("cannot get random numbers from the system"))
    }

    pub fn read(secret: &[u8]) -> io::Result<Self> {
        let secret = provider()
            .key_provider
            .load_private_key(PrivatePkcs8KeyDer::from(secret.to_vec()).into())
            .map_err(io::Error::other)?;
        let public =
            secret.public_key().ok_or_else(|| io::Error::other("the key has no public part"))?.to_vec();
        Ok(Self(CertifiedKey::new(vec![public.into()], secret).into()))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint(&self.0.cert[0])
    }
}

/// Makes the peer prove that it holds its key. A server's key must also have this fingerprint.
#[derive(Debug)]
pub(crate) struct Verifier(pub Option<Fingerprint>);

/// Defines the methods that rustls requires of both a server's and a client's verifier.
macro_rules! verifies_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("only TLS 1.3 is supported".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(
                message,
                &SubjectPublicKeyInfoDer::from(&key[..]),
                signature,
                &provider().signature_verification_algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        (self.0 == Some(fingerprint(key)))
            .then(ServerCertVerified::assertion)
            .ok_or(CertificateError::ApplicationVerificationFailure.into())
    }

    verifies_signatures!();
}

impl ClientCertVerifier for Verifier {
    /// Accepts any key. A machine that is joining has a key that nobody knows yet, so the caller of `listen`
    /// decides after the handshake.
    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    verifies_signatures!();
}
