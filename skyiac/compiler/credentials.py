"""Recognises credentials, by a variable's name or by the form of its value."""

import re
from functools import cache
from itertools import pairwise


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These make a name a credential's wherever they stand in it.
_SECRET_WORDS = _set("SECRET PASSWORD PASSWORDS PASSWD PSWD PASSPHRASE PASSCODE CREDENTIAL CREDENTIALS CREDS")
_VENDORS = _set(
    "ANTHROPIC AWS AZURE CLAUDE COHERE COMET DATADOG DEEPSEEK FIREWORKS GCP GEMINI GH GITHUB GITLAB GOOGLE GROQ HF "
    "HUGGINGFACE KAGGLE MISTRAL NGC OPENAI OPENROUTER PINECONE RUNPOD SLACK STRIPE SUPABASE TOGETHER WANDB"
)
_KINDS_OF_TOKEN = _VENDORS | _set("ACCESS API AUTH BEARER BOT ID OAUTH REFRESH SAS SESSION")
_KINDS_OF_KEY = _VENDORS | _set(
    "ACCESS ACCOUNT ADMIN API APP APPLICATION AUTH CLIENT CONSUMER DECRYPTION DEPLOY ENCRYPTION FERNET GPG HMAC JWT "
    "LICENSE MASTER PRIV PRIVATE ROLE SA SERVICE SHARED SIGNING SSH SSL STORAGE SUBSCRIPTION TLS"
)
# The words that may be joined to one of these with nothing between, as in `SSHPASS`.
_JOINED = {
    "TOKEN": _KINDS_OF_TOKEN,
    "KEY": _KINDS_OF_KEY,
    "SECRET": _KINDS_OF_KEY,
    "PASS": _set("ADMIN DB FTP MYSQL PG REDIS ROOT SMTP SSH USER"),
}
# These do so at its end, unless the word before gives them another meaning.
_LAST_WORDS = _set("TOKEN PASS PWD PW PAT AUTH AUTHORIZATION COOKIE WEBHOOK BEARER JWT PSK")
_OTHER_MEANINGS = {
    "TOKEN": _set(
        "ANSWER ASSISTANT AUDIO BEGIN BLANK BOS CLASS CLS DELIMITER END EOD EOF EOG EOM EOS EOT FIRST IMAGE IMG "
        "INITIALIZER LAST MASK MAX MIN MODIFIER N NEW NEXT NUM PAD PADDING PER PLACEHOLDER PREFIX SEP SEPARATOR "
        "SOS SPECIAL START STOP SUFFIX THINK UNK UNKNOWN VIDEO VISION"
    ),
    "PASS": _set("BACKWARD BAND FIRST FORWARD HIGH LOW MAX MULTI N NUM ONE PER SECOND SINGLE TWO"),
    "PAT": _set("FILE GLOB NAME REGEX"),
}
# A name that ends in one of these says something about a credential, and does not hold it.
_DESCRIPTIONS = _set(
    "ARN BACKEND BUDGET CMD COMMAND COUNT DIR ENABLED ENDPOINT ENV EXPIRY FILE FILENAME FORMAT HEADER HELPER ID IDS "
    "INDEX LEN LENGTH LIMIT LOCATION MANAGER METHOD MODE NAME NAMESPACE PATH PREFIX PROFILE PROJECT PROVIDER REF "
    "REGION SCOPE SIZE SOURCE TIMEOUT TTL TYPE URI URL USER USERNAME VAR VERSION "
    "AUDIENCE DAYS DIM EXPIRATION HOURS ISSUER LIFETIME MINUTES POLICY REQUIRED SECONDS"
)
_VARIANTS = _set("B64 BASE64 DEV JSON PEM PROD PRODUCTION READ RO RW STAGING TEST VALUE WRITE")
_SWITCHES = _set("ADD ALLOW APPEND AUTOMOUNT DISABLE ENABLE HAS IGNORE IS NO REQUIRE SEND SKIP USE WITH")
_AMOUNTS = _set("BATCH MAX MIN NUM TOTAL")
_PUBLIC_KEYS = _set("CACHE IDEMPOTENCY OBJECT PARTITION PUB PUBLIC RUN S3 SORT")

_WORD = re.compile(r"[A-Z][A-Z0-9]*(?![a-z])|[A-Z]?[a-z][a-z0-9]*|[0-9]+")
_BOOLEAN = re.compile(r"(?i)true|false|yes|no|on|off|[01]|")
_SPECIAL_TOKEN = re.compile(r"<\|.*\|>|</\w+>|\[[A-Z]+\]")
_PATH = re.compile(r"(?:~|\.\.?)/\S+|[\w/.-]+\.(?:json|key|pem)|/\S+/\.ssh/\S+")
_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[a-zA-Z])(?:[a-zA-Z0-9+]{20,}={0,2}|[-0-9a-fA-F]{32,})")
_ENCODED = re.compile(r"[\w+/.~-]{20,}={0,2}")
_JUMP = re.compile(r"[a-z][A-Z]|[0-9][a-zA-Z]")
# A setting inside a value: a flag, a key of JSON, a line of YAML or of .netrc, or `name=value`.
_SETTING = re.compile(
    r"""(?m)(?<![\w-])(?=(?:--([\w-]{1,80}) +|["']([\w-]{1,80})["'] *: *|^ {0,40}([\w-]{1,80}): +"""
    r"""|([\w-]{1,80}) ?= ?|login \S{1,80}\s+(password) )["']?([^\s"'$<{\[-][^\s"',;&]{4,200}))"""
)

_PREFIXED_TOKENS = (
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",  # AWS
    r"AIza[\w-]{35}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"gh[opsur]_[a-zA-Z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|dt|rt|ptt)-[\w.-]{20,}",  # GitHub, GitLab
    r"(?:hf|api_org|r8|gsk|rpa|npm|whsec|dop_v1)_[a-zA-Z0-9]{20,}",  # Hugging Face, Replicate, Groq, RunPod, ...
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{20,}|(?:sk|xai|pplx|tvly)-[a-zA-Z0-9]{20,}",  # Model APIs
    r"(?:wandb_v1|lsv2_[ps][tk]|dckr_pat|[sr]k_live|[sr]k_test)_[\w-]{16,}|nvapi-[\w-]{30,}|dapi[0-9a-f]{32}",
    r"xox[abeprs]-[\w-]{10,}|xapp-[0-9]-[\w-]{10,}|SG\.[\w-]{20,}\.[\w-]{20,}",  # Slack, SendGrid
    r"pypi-AgE[\w-]{20,}|pul-[0-9a-f]{40}|tskey-[\w-]{20,}|hv[sb]\.[\w-]{24,}|AGE-SECRET-KEY-1\w{20,}",
    r"(?:pcsk|tgp_v1|glsa|glc|sntry[su]|shpat|KGAT)_\w{30,}|csk-[a-z0-9]{40,}|dp\.(?:st|pt|sa)\.[\w.]{30,}",
    r"sk-(?=[\w-]{0,40}[a-z][0-9]*[A-Z])[\w-]{40,}|(?:ATATT3|AKCp)[\w=-]{50,}|[0-9]{8,10}:AA[\w-]{33}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # JSON Web Tokens
)
# In each of these, the group is what is secret. A `$VARIABLE` in its place is not.
_FORMS = (
    rf"(?<![\w-])({'|'.join(_PREFIXED_TOKENS)})",
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----([\s\S]*?)(?:-----END|\Z)",
    r"(LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[\w+/=]*)",  # The same in base64,
    r"((?:eyJ0eXBlIjo[gi]I?[nc]|ewogICJ0eXBlIjogIn)(?:NlcnZpY2VfYWNj|2VydmljZV9hY2Nv)[\w+/=]*)",  # a service account.
    r'"(?:private[_-]key|client_?[sS]ecret|(?:access|refresh)_token|password|SecretAccessKey|auth)"\s{0,80}:\s{0,80}'
    r'"([^"$][^"]*)"',
    r"://[^/:@\s]{0,256}:(?![0-9]*/|\$[{(]|\$[A-Z0-9_]+@)([^@\s]{1,256}(?:@[^@\s/]{1,64})?)@(?!sha256:)",  # A password
    r"https?://([0-9a-zA-Z]{32,100})@",  # in a URL, or a token in place of its user.
    r"(?<=\w):([^@\s:$]{1,256})@tcp\(",  # Go's address of a MySQL server
    r"(?i:[?&](?:(?:x-amz-|x-goog-)?signature|sig|(?:access_|auth_|private_)?token|api_?key|password|secret)=)"
    r"([^&\s\"'$]{6,})",
    r"(?i:(?:[;\s]|^)(?:password|accountkey|sharedaccesskey)=|;pwd=)([^;\s\"'$]+)",  # Connection strings
    r"\b(?:Bearer|Authorization[:=] ?Basic)(?: |%20)([\w.~+/=-]{16,})",
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|hooks\.zapier\.com/hooks"
    r"|\.office\.com/webhook(?:b2)?)/([\w/@-]{10,})",
    r"api\.telegram\.org/bot([0-9]+:[\w-]{20,})",
)


def is_credential(name: str, value: str | None) -> bool:
    """Return whether a variable must be handled as a secret. None is a value that is not known yet."""
    if value is None:
        return is_credential_name(name)
    if holds_credential(value) or _is_secret_setting(name, value):
        return True
    settings = {tuple(filter(None, found.groups())) for found in _SETTING.finditer(value)}
    return any(_is_secret_setting(*setting) for setting in settings)


def _is_secret_setting(name: str, value: str) -> bool:
    words = _words(name)
    if (_SWITCHES.intersection(words) or words[-1:] == ["AUTH"]) and _BOOLEAN.fullmatch(value):
        return False  # HF_HUB_DISABLE_IMPLICIT_TOKEN=1
    if "TOKEN" in words and _SPECIAL_TOKEN.fullmatch(value):
        return False
    if words[-1:] == ["TOKEN"] and _AMOUNTS.intersection(words) and value.isdigit():
        return False
    if {"KEY", "CREDENTIALS"}.intersection(words) and _PATH.fullmatch(value):
        return False
    is_doubtful = {"KEY", "KEYS", "TOKEN", "TOKENS"}.intersection(words) and words[-1] not in _DESCRIPTIONS
    return _names_credential(words) or bool(is_doubtful and _PUBLIC_KEYS.isdisjoint(words) and _looks_random(value))


def _looks_random(value: str) -> bool:
    """Return whether a value looks generated. Paths and names seldom switch between digits and cases inside a word."""
    return bool(_RANDOM.fullmatch(value) or (_ENCODED.fullmatch(value) and len(_JUMP.findall(value)) > len(value) / 7))


def is_credential_name(name: str) -> bool:
    """Return whether the name alone says that its value is a credential."""
    words = _words(name)
    return not _SWITCHES.intersection(words[:-1]) and _names_credential(words)


def holds_credential(text: str) -> bool:
    """Return whether `text` has a well-known form of credential in it."""
    return _forms().search(text) is not None


def mask_credentials(text: str) -> str:
    """Return `text` with a `*` for each character of each well-known form of credential."""

    def mask(form: re.Match[str]) -> str:
        start, end = form.span(form.lastindex or 0)
        return text[form.start() : start] + re.sub(r"[^\n]", "*", text[start:end]) + text[end : form.end()]

    return _forms().sub(mask, text)


@cache
def _forms() -> re.Pattern[str]:
    return re.compile("|".join(_FORMS), re.ASCII)  # Not on import: every command would pay for it.


def _words(name: str) -> list[str]:
    """Split a name into upper-case words: `dbPassword_2` gives DB and PASSWORD."""
    words = [word.upper() for word in _WORD.findall(name)]
    words = [word if word in _VARIANTS or word == "S3" else word.rstrip("0123456789") for word in words]
    while words and (not words[-1] or words[-1] in _VARIANTS):
        words.pop()
    return [part for word in words for part in _parts(word)]


def _parts(word: str) -> tuple[str, ...]:
    for last, kinds in _JOINED.items():
        if word.endswith(last) and (kind := word.removesuffix(last)) in kinds:
            return kind, last
    return (word,)


def _names_credential(words: list[str]) -> bool:
    if not words or words == ["PWD"] or words[-2:] == ["APPLICATION", "CREDENTIALS"]:  # Google's is a path.
        return False
    if words[-2:] == ["WEBHOOK", "URL"] or words[-3:] in (["ACCESS", "KEY", "ID"], ["SKYIAC", "NOTIFY", "URL"]):
        return True
    *others, last = words
    if last in _DESCRIPTIONS:
        return False
    if any(word in _SECRET_WORDS or word.endswith(("PASSWORD", "SECRETKEY", "ACCESSKEY")) for word in words):
        return True
    if last in _VENDORS and others[-1:] in (["TOKEN"], ["KEY"]):
        return True
    if last in _LAST_WORDS and not _OTHER_MEANINGS.get(last, frozenset()).intersection(others[-1:]):
        return True
    return not {"PUB", "PUBLIC"}.intersection(words) and any(
        (word == "TOKEN" and kind in _KINDS_OF_TOKEN) or (word in ("KEY", "KEYS") and kind in _KINDS_OF_KEY)
        for kind, word in pairwise(words)
    )
