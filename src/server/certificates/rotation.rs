//! What the certificate Secret holds, and its next state. No I/O and no clock.
//!
//! A CA is replaced in three steps, so that the API server always trusts what any replica serves.
//! First the next CA is added to the bundle. Then it starts signing. Last, the previous CA is
//! removed when it expires.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use time::OffsetDateTime;

use super::issue::{Pair, expiry};

pub type Data = BTreeMap<String, ByteString>;

// The Secret's keys. Later releases have to go on reading them.
const CA: [&str; 2] = ["ca.crt", "ca.key"];
const SERVING: [&str; 2] = ["tls.crt", "tls.key"];
const NEXT_CA: [&str; 2] = ["next-ca.crt", "next-ca.key"];
const PREVIOUS_CA: &str = "previous-ca.crt";

#[derive(Clone)]
pub struct Terms {
    pub names: Vec<String>,
    pub ca_validity: Duration,
    pub certificate_validity: Duration,
}

#[derive(Clone, PartialEq)]
pub struct Material {
    ca: Pair,
    pub serving: Pair,
    next_ca: Option<Pair>,
    previous_ca: Option<String>,
}

impl Material {
    pub fn new(terms: &Terms, now: OffsetDateTime) -> Result<Self, rcgen::Error> {
        let ca = Pair::new_ca(now, terms.ca_validity)?;
        let serving = ca.issue(&terms.names, now, terms.certificate_validity)?;
        Ok(Self { ca, serving, next_ca: None, previous_ca: None })
    }

    /// Returns None if there is no usable CA. `advanced` repairs any other damage.
    pub fn read(data: &Data) -> Option<Self> {
        let text =
            |key: &str| data.get(key).map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned());
        let pair = |[certificate, key]: [&str; 2]| Pair {
            certificate: text(certificate).unwrap_or_default(),
            key: text(key).unwrap_or_default(),
        };
        Some(Self {
            ca: Some(pair(CA)).filter(Pair::is_ca)?,
            serving: pair(SERVING),
            next_ca: Some(pair(NEXT_CA)).filter(Pair::is_ca),
            previous_ca: text(PREVIOUS_CA),
        })
    }

    /// Writes our keys, and leaves the Secret's other keys alone.
    pub fn write(&self, data: &mut Data) {
        let mut set = |key: &str, pem: Option<&String>| match pem {
            Some(pem) => data.insert(key.to_owned(), ByteString(pem.clone().into_bytes())),
            None => data.remove(key),
        };
        for ([certificate, key], pair) in
            [(CA, Some(&self.ca)), (SERVING, Some(&self.serving)), (NEXT_CA, self.next_ca.as_ref())]
        {
            set(certificate, pair.map(|pair| &pair.certificate));
            set(key, pair.map(|pair| &pair.key));
        }
        set(PREVIOUS_CA, self.previous_ca.as_ref());
    }

    /// What `caBundle` has to hold.
    pub fn bundle(&self) -> String {
        let next = self.next_ca.as_ref().map(|next| &next.certificate);
        let all = [Some(&self.ca.certificate), next, self.previous_ca.as_ref()];
        all.into_iter().flatten().map(|pem| format!("{}\n", pem.trim_end())).collect()
    }

    /// The next state. `bundle_is_trusted` means that the API servers have had time to load the
    /// current bundle.
    pub fn advanced(
        mut self,
        terms: &Terms,
        now: OffsetDateTime,
        bundle_is_trusted: bool,
    ) -> Result<Self, rcgen::Error> {
        let ca_expiry = expiry(&self.ca.certificate);
        self.previous_ca.take_if(|previous| expiry(previous) <= now);
        self.next_ca.take_if(|next| expiry(&next.certificate) <= now);
        // If the CA has expired, nothing trusts it any more, so there is no reason to wait.
        if let Some(next) = self.next_ca.take_if(|_| bundle_is_trusted || ca_expiry <= now) {
            self.previous_ca = Some(std::mem::replace(&mut self.ca, next).certificate);
        } else if ca_expiry <= now {
            return Self::new(terms, now);
        } else if self.next_ca.is_none() && ca_expiry < now + terms.ca_validity / 3 {
            self.next_ca = Some(Pair::new_ca(now, terms.ca_validity)?);
        }

        let serving_expiry = expiry(&self.serving.certificate);
        let is_due = serving_expiry < now + terms.certificate_validity / 3
            && serving_expiry < expiry(&self.ca.certificate);
        if is_due || !self.serving.serves(&terms.names, &self.ca.certificate) {
            self.serving = self.ca.issue(&terms.names, now, terms.certificate_validity)?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    fn terms() -> Terms {
        let names = vec!["drainable.drainable.svc".to_owned()];
        Terms { names, ca_validity: 90 * DAY, certificate_validity: 30 * DAY }
    }

    fn is_trusted_by(served: &Material, published: &Material) -> bool {
        let bundle = published.bundle();
        let mut cas = bundle.split_inclusive("-----END CERTIFICATE-----\n");
        cas.any(|ca| served.serving.serves(&terms().names, ca))
    }

    #[test]
    fn a_replica_one_step_ahead_or_behind_is_always_trusted() {
        let start = OffsetDateTime::now_utc();
        let mut state = Material::new(&terms(), start).unwrap();
        let mut rotations = 0;
        for day in 1..200 {
            let now = start + day * DAY;
            let mut data = Data::new();
            state.clone().advanced(&terms(), now, true).unwrap().write(&mut data);
            let next = Material::read(&data).unwrap();
            assert!(is_trusted_by(&state, &next) && is_trusted_by(&next, &state), "day {day}");
            assert!(expiry(&next.serving.certificate) > now + 9 * DAY, "day {day}");
            rotations += usize::from(next.ca != state.ca);
            state = next;
        }
        assert_eq!(rotations, 3);
    }

    #[test]
    fn a_ca_signs_nothing_until_it_is_trusted() {
        let start = OffsetDateTime::now_utc();
        let first = Material::new(&terms(), start).unwrap();
        let advance =
            |state: Material, day: u32| state.advanced(&terms(), start + day * DAY, false).unwrap();
        let waiting = (61..90).fold(first.clone(), advance);
        assert!(waiting.next_ca.is_some() && is_trusted_by(&waiting, &first));
        assert!(
            advance(waiting.clone(), 89) == waiting,
            "it must not rewrite the Secret in a loop"
        );
        assert!(expiry(&advance(waiting, 999).serving.certificate) > start + 999 * DAY);
    }

    #[test]
    fn a_damaged_certificate_is_reissued_from_the_same_ca() {
        let now = OffsetDateTime::now_utc();
        let first = Material::new(&terms(), now).unwrap();
        let mut data = Data::from([("theirs".to_owned(), ByteString(vec![1]))]);
        first.write(&mut data);
        assert!(data.keys().eq(["ca.crt", "ca.key", "theirs", "tls.crt", "tls.key"]));
        data.insert("tls.key".to_owned(), ByteString(b"garbage".to_vec()));
        let mended = Material::read(&data).unwrap().advanced(&terms(), now, true).unwrap();
        assert!(is_trusted_by(&mended, &first));
    }
}
