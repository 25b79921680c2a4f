"""The scripts with which a TPU VM ends its bill. It bills on when it is only powered off, so it asks Google."""

from skyiac.targets.common.compile.console import print_queue, run_python

STOP_URL_KEY, LOG_URL_KEY = "skyiac-stop-url", "skyiac-log-url"
"""The keys of a TPU's metadata that hold the URLs at which it stops itself, and writes to Cloud Logging."""
LOG_ID = "skyiac"
QUEUE_PART, REPORT_PART = "queue", "report"
"""The values of an entry's label `part`. Its label `queue` has the id of the head's queue."""

_MOST_QUEUE_BYTES = 4_000_000
"""As lines of Base64, these fit in the 10 MB of one request."""
_LINES_PER_ENTRY = 100
"""Of 2 kB each, where an entry may have 256 kB."""

_AS_SERVICE_ACCOUNT = f"""\
import http.client, json, os, sys, urllib.request
def metadata(path):
    server = http.client.HTTPConnection("metadata.google.internal", timeout=10)
    server.request("GET", "/computeMetadata/v1/instance/" + path, None, {{"Metadata-Flavor": "Google"}})
    return server.getresponse().read().decode()
def call(method, url, body=None):
    token = json.loads(metadata("service-accounts/default/token"))["access_token"]
    headers = {{"Authorization": "Bearer " + token, "Content-Type": "application/json"}}
    urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method), timeout=60)
stop_url = metadata("attributes/{STOP_URL_KEY}")
"""
_LOG = f"""\
{_AS_SERVICE_ACCOUNT}\
lines = sys.stdin.readlines()
texts = ["".join(lines[at : at + {_LINES_PER_ENTRY}]) for at in range(0, len(lines), {_LINES_PER_ENTRY})]
body = {{
    "logName": "projects/" + stop_url.rpartition("/projects/")[2].split("/")[0] + "/logs/{LOG_ID}",
    "resource": {{"type": "global"}},
    "labels": {{"queue": os.environ["SKYIAC_QUEUE"], "part": sys.argv[1]}},
    "entries": [{{"textPayload": text}} for text in texts],
}}
if texts:
    call("POST", metadata("attributes/{LOG_URL_KEY}"), json.dumps(body).encode())
"""
_DELETE = f'{_AS_SERVICE_ACCOUNT}os.sync()\ncall("DELETE", stop_url.rpartition(":")[0])'
_LOGGED = '"$SKYIAC_AGENT_DIR/logged-report"'

STOP = run_python(f'{_AS_SERVICE_ACCOUNT}os.sync()\ncall("POST", stop_url, b"{{}}")')

# If the head went without its report, nobody could tell how its jobs had ended. So a failed write ends the
# script. It writes only once, since the script is run again for as long as Google refuses the deletion.
DELETE = f"""\
if [ "$SKYIAC_RANK" = 0 ] && [ "$(cat {_LOGGED} 2>/dev/null)" != "$SKYIAC_MARK" ]; then
{print_queue(QUEUE_PART)} {_MOST_QUEUE_BYTES} | {run_python(_LOG, QUEUE_PART)}
printf %s "$SKYIAC_MARK" | {run_python(_LOG, REPORT_PART)}
printf %s "$SKYIAC_MARK" >{_LOGGED} || :
fi
{run_python(_DELETE)}"""
"""For a spot TPU, which cannot be stopped."""
