"""`.netrc`, from which the downloads take passwords. The errors of its parser quote them."""

import logging
import netrc
import os

from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.progress import note
from vllm_patchset.system.redaction import keep_secret


def check_netrc() -> None:
    """Say in our own words what is wrong with the file, and keep its passwords out of all later messages."""
    logging.getLogger("unearth.utils").disabled = True  # It would print the parser's error.
    path = os.environ.get("NETRC")
    name = path or "~/.netrc"
    try:
        entries = netrc.netrc(path).hosts
    except FileNotFoundError:
        return
    except UnicodeError:
        raise BadInput(f"{name} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        note(f"warning: {name} is not used: {error.strerror}.")
    except netrc.NetrcParseError as error:
        why = "it must belong to you, and be closed to others (`chmod 600`)"
        if error.lineno:
            why = f"it has a mistake at or before line {error.lineno}. A password with a space needs double quotes"
        note(f"warning: {name} is not used: {why}.")
    else:
        for login, _, password in entries.values():
            keep_secret(password or login)
