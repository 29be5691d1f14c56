//! A new certificate authority, and one certificate that all members of a cluster share.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, Error,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256, RsaKeySize,
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// In PEM.
pub(super) struct Certificates {
    /// The certificate followed by its key, as mongod reads both from one file.
    pub(super) member: String,
    pub(super) authority: String,
}

/// `names` are the members' IP addresses and host names.
pub(super) fn make(names: Vec<String>) -> Result<Certificates, Error> {
    let mut authority = parameters(Vec::new(), &[(DnType::CommonName, "test authority")])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, key()?)?;

    let subject = [
        (DnType::OrganizationalUnitName, "cluster"),
        (DnType::CommonName, "member"),
    ];
    let mut member = parameters(names, &subject)?;
    member.extended_key_usages = vec![
        ExtendedKeyUsagePurpose::ServerAuth,
        ExtendedKeyUsagePurpose::ClientAuth,
    ];
    member.use_authority_key_identifier_extension = true;
    let key = key()?;
    Ok(Certificates {
        member: member.signed_by(&key, &authority)?.pem() + &key.serialize_pem(),
        authority: authority.pem(),
    })
}

/// The kind of key sets the cost of a handshake, so another kind would change results.
fn key() -> Result<KeyPair, Error> {
    KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048)
}

fn parameters(names: Vec<String>, subject: &[(DnType, &str)]) -> Result<CertificateParams, Error> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    for (part, value) in [&[(DnType::OrganizationName, "perflane")], subject].concat() {
        parameters.distinguished_name.push(part, value);
    }
    let now = SystemTime::now();
    // A host whose clock is behind would otherwise refuse the certificate as not yet valid.
    parameters.not_before = (now - DAY).into();
    parameters.not_after = (now + 365 * DAY).into();
    Ok(parameters)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn openssl_accepts_the_member_for_its_names_and_its_key() {
        let Some(program) = crate::skip::installed("openssl") else {
            return;
        };
        let made = super::make(["10.2.0.1", "::1", "md0"].map(String::from).into()).unwrap();
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("member"), made.member).unwrap();
        std::fs::write(directory.path().join("ca"), made.authority).unwrap();
        let openssl = |arguments: &str| {
            let mut command = Command::new(&program);
            let command = command.args(arguments.split(' ')).current_dir(&directory);
            let output = command.output().unwrap();
            assert!(output.status.success(), "{arguments}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };

        for purpose in ["sslserver", "sslclient"] {
            openssl(&format!("verify -CAfile ca -purpose {purpose} member"));
        }
        assert_eq!(
            openssl("x509 -in member -noout -pubkey"),
            openssl("pkey -in member -pubout")
        );
        let text = openssl("x509 -in member -noout -text -nameopt RFC2253");
        for part in [
            "Subject: CN=member,OU=cluster,O=perflane",
            "Issuer: CN=test authority,O=perflane",
            "sha256WithRSAEncryption",
            "(2048 bit)",
            "IP Address:10.2.0.1, IP Address:0:0:0:0:0:0:0:1, DNS:md0",
        ] {
            assert!(text.contains(part), "no `{part}` in {text}");
        }
    }
}
