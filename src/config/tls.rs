//! How onset checks the servers that it connects to, and proves itself to them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

/// The one TLS provider of this process. The first call installs it for clients too.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere with only a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    Arc::new(provider)
}

/// Trusts `ca_file`, or else the system's roots. `identity` is a certificate and its key.
pub fn client(encrypted: bool, ca_file: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<Arc<ClientConfig>> {
    ensure!(encrypted || ca_file.is_none() && identity.is_none(), "certificates need a URL with https:// or mqtts://");
    let mut trusted = RootCertStore::empty();
    if encrypted {
        trusted.add_parsable_certificates(roots(ca_file)?);
    }
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = builder.with_root_certificates(trusted);
    Ok(Arc::new(match identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => builder
            .with_client_auth_cert(certificates(certificate)?, private_key(key)?)
            .with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))?,
    }))
}

/// The usable certificates of `ca_file`, or else of the system.
pub fn roots(ca_file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    let mut roots = ca_file.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?;
    roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    ensure!(!roots.is_empty(), "there is no CA certificate to trust: install the system's, or give ca_file");
    Ok(roots)
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let failure = || format!("cannot read a PEM certificate from {}", path.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect).with_context(failure)?;
    ensure!(!chain.is_empty(), failure());
    Ok(chain)
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    // The parser's error can quote the file, which is a secret.
    PrivateKeyDer::from_pem_slice(&pem).ok().with_context(|| format!("{} holds no PEM key", path.display()))
}
