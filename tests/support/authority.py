"""A certificate authority for the mock server, laid out as by `puppetserver ca setup`: root and intermediate."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def in_days(days):
    return datetime.now(UTC).replace(tzinfo=None) + timedelta(days=days)


def load_key(pem):
    return serialization.load_pem_private_key(pem, password=None)


@dataclass
class Identity:
    """A key and its certificate."""

    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def load(cls, pem):
        """From a text that has both."""
        return cls(load_key(pem), x509.load_pem_x509_certificate(pem))

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM)

    @property
    def key_pem(self):
        return self.key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())

    def crl(self, *revoked, days=(-1, 365)):
        builder = x509.CertificateRevocationListBuilder().issuer_name(self.certificate.subject)
        builder = builder.last_update(in_days(days[0]))
        builder = builder.next_update(in_days(days[1]))
        for identity in revoked:
            entry = x509.RevokedCertificateBuilder(identity.certificate.serial_number, in_days(-1))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)


def certify(name, issuer=None, is_authority=False, days=(-1, 365), alternative=True, key=None):
    """Without an issuer the certificate is self-signed. It is valid between two `days`, counted from today."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=in_days(days[0]),
        not_valid_after=in_days(days[1]),
    )
    builder = builder.add_extension(x509.BasicConstraints(is_authority, None), critical=True)
    if alternative and not is_authority:
        names = [x509.DNSName(name if alternative is True else alternative)]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return Identity(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


class Authority:
    """`bundle` and `crls` are what the CA serves."""

    def __init__(self, root=None, signer=None):
        self.root = root or certify("Root", is_authority=True)
        self.signer = signer or certify("Signer", self.root, is_authority=True)
        self.bundle = self.signer.pem + self.root.pem
        self.crls = self.signer.crl() + self.root.crl()

    def issue(self, name, **options):
        return certify(name, self.signer, **options)
