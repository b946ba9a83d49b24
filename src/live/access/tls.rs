//! Certificates that kubectl accepts and rustls does not.

const THROUGH_KUBECTL: &str =
    "or run `kubectl proxy` and use a kubeconfig whose server is its address";

/// Adds the cause and the way out to such an error's message.
pub fn with_advice(message: &str) -> String {
    let advice = if message.contains("UnsupportedCertVersion") {
        "X.509 v1 certificates are not supported. Have the certificate issued again as v3"
    } else if message.contains("CaUsedAsEndEntity") {
        "The server's certificate is a CA's own. Give the server one that the CA has signed"
    } else if message.contains("failed to parse private key") || message.contains("BadSignature") {
        "An RSA key below 2048 bits causes this. Use a longer key"
    } else {
        return message.to_owned();
    };
    format!("{message}. {advice}, {THROUGH_KUBECTL}")
}
