---
resources:
  File[/var/local/files/app.conf]:
    parameters:
      ensure:
        system_value:
        - :file
      content:
        system_value:
        - "{sha256}cb78bd8a17f7b751fe0d4663366dcbc257204033ef7ddd64b1f2969573b5b2e2"
      mode:
        system_value:
        - "600"
  Exec[reload]:
    parameters:
      returns:
        system_value:
        - "0"
  File[/var/local/files/secret]:
    parameters:
      mode:
        system_value:
        - "600"
  Exec[migrate]:
    parameters:
      returns:
        system_value:
        - notrun
  Notify[migrated]:
    parameters:
      message:
        system_value:
        - :absent
