"""TLS and SASL settings."""

from dataclasses import dataclass, field
from typing import Any

from streamnb.core.errors import UsageError

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class KafkaSecurity:
    """The `[kafka]` settings, all of them text. Raises UsageError if they contradict each other."""

    # Left out, it follows from the rest, and credentials never travel without TLS.
    security_protocol: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    # PEM files. Without `ssl_cafile`, the system's authorities are trusted.
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_key_password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise UsageError(f"kafka.security_protocol must be one of {', '.join(PROTOCOLS)}")
        if self.sasl_mechanism.upper() not in MECHANISMS:
            raise UsageError(f"kafka.sasl_mechanism must be one of {', '.join(MECHANISMS)}")
        if self._uses_sasl and not (self.sasl_username and self.sasl_password):
            raise UsageError("SASL needs both kafka.sasl_username and kafka.sasl_password")
        if self._has_credentials and not self._uses_sasl:
            raise UsageError(f"kafka.security_protocol {self.protocol} has no use for SASL credentials")
        if self._has_certificates and not self._uses_tls:
            raise UsageError(f"kafka.security_protocol {self.protocol} has no use for the kafka.ssl_* files")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise UsageError("kafka.ssl_keyfile needs kafka.ssl_certfile")

    @property
    def protocol(self) -> str:
        if self.security_protocol:
            return self.security_protocol.upper()
        if self._has_credentials:
            return "SASL_SSL"
        return "SSL" if self._has_certificates else "PLAINTEXT"

    @property
    def _has_credentials(self) -> bool:
        return bool(self.sasl_username or self.sasl_password)

    @property
    def _has_certificates(self) -> bool:
        return bool(self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile)

    @property
    def _uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def _uses_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client."""
        options: dict[str, Any] = {"security_protocol": self.protocol}
        if self._uses_sasl:
            options["sasl_mechanism"] = self.sasl_mechanism.upper()
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password
        if self._uses_tls:
            import ssl  # slow to import, and most runs have no Kafka side

            setting = "ssl_cafile"
            try:
                context = options["ssl_context"] = ssl.create_default_context(cafile=self.ssl_cafile)
                if self.ssl_certfile:
                    setting = "ssl_certfile and its key"
                    # With no password at all, OpenSSL would prompt for one on the terminal.
                    context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile, self.ssl_key_password or "")
            except OSError as error:
                raise UsageError(f"cannot load kafka.{setting}: {error.strerror}") from None
        return options
