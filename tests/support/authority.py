"""A certificate authority for the stand-in server, laid out as `puppetserver ca setup` does: root and intermediate."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def in_days(days):
    return datetime.now(UTC).replace(tzinfo=None) + timedelta(days=days)


@dataclass
class Holder:
    """A key and its certificate."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM)

    @property
    def key_pem(self):
        return self.key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())

    def crl(self, *revoked, days=(-1, 365)):
        builder = x509.CertificateRevocationListBuilder().issuer_name(self.certificate.subject)
        builder = builder.last_update(in_days(days[0])).next_update(in_days(days[1]))
        for holder in revoked:
            entry = x509.RevokedCertificateBuilder(holder.certificate.serial_number, in_days(-1))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)


def certify(name, issuer=None, is_authority=False, days=(-1, 365), alternative=True, key=None):
    """Without an issuer the certificate is self-signed."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        *map(in_days, days),
    ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    if alternative and not is_authority:
        names = [x509.DNSName(name if alternative is True else alternative)]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return Holder(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


class Authority:
    """`bundle` and `crls` are what the CA serves."""

    def __init__(self):
        self.root = certify("Root", is_authority=True)
        self.signer = certify("Signer", self.root, is_authority=True)
        self.bundle = self.signer.pem + self.root.pem
        self.crls = self.signer.crl() + self.root.crl()

    def issue(self, name, **options):
        return certify(name, self.signer, **options)
