"""What a run was measured on, in a few lines."""

from typing import Any

from mysqllab.views.numbers import byte_size


def tested_on(provenance: dict[str, Any]) -> dict[str, str]:
    server, client = provenance["server"], provenance["client"]
    settings = server["settings"]
    durability = ("innodb_flush_log_at_trx_commit", "log_bin", "sync_binlog", "innodb_doublewrite")
    aio = "; no native asynchronous I/O" if settings.get("innodb_use_native_aio") == "OFF" else ""
    lines = {
        "Server": f"{server['version']} ({server['build']})",
        "Target": f"{server['target']}; TLS {server['tls']}; storage {server['storage']}{aio}",
        "Buffer pool": byte_size(int(settings["innodb_buffer_pool_size"])),
        "Durability": ", ".join(f"{name}={settings[name]}" for name in durability if name in settings),
        "Options given": ", ".join(f"{name}={value}" for name, value in provenance["options"].items()),
        "Hardware limits": ", ".join(f"{name}={value}" for name, value in provenance["hardware"].items()),
        "Not as asked": " ".join(server["notes"]),
        "Client": f"{client['processor']}, {client['cores']} cores, {byte_size(client['memory'])}; {client['system']}",
        "Workbook": f"mysqllab {provenance['workbook']}, Python {provenance['packages']['python']}, "
        f"PyMySQL {provenance['packages']['pymysql']}",
    }
    return {name: line for name, line in lines.items() if line}
