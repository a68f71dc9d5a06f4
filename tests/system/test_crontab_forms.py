"""Crontabs as people and other tools leave them in the spool."""

from support.agent import res
from support.throwaway import on_every_release

SPOOL_FILE = "/var/spool/cron/crontabs/root"


@on_every_release
def test_a_crontab_that_was_copied_in_keeps_its_first_lines(throwaway):
    throwaway.install("cron")
    copied = "# mine\n# Puppet Name: old\nLEVEL=1 \n@daily /bin/old \n"
    throwaway.write(SPOOL_FILE, copied, mode="600")
    old = res("Cron", "old", command="/bin/old", special="daily", environment="LEVEL=1")
    throwaway.ragent.apply(old).expect(0)
    for name in ("a", "b"):
        throwaway.ragent.apply(res("Cron", name, command="/bin/new")).expect(2)
    added = "# Puppet Name: a\n* * * * * /bin/new\n# Puppet Name: b\n* * * * * /bin/new\n"
    assert throwaway.sh(f"tail -n +4 {SPOOL_FILE}") == copied + added
