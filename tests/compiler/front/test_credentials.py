import json

import pytest

from skyiac.compiler.choices import OPAQUE, work_choices
from skyiac.compiler.credentials import is_credential
from skyiac.compiler.plan import JobPlan, Plan
from tests.support.front import found, loaded

RANDOM = "c4nary7Qw3Er5Ty9Ui1Op2As4Df6Gh8Jk0Lz"
PEM = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{RANDOM}\n-----END OPENSSH PRIVATE KEY-----"
SECRET_NAMES = [
    "TOKEN", "SECRET", "PASSWORD", "API_KEY", "APIKEY", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID",
    "AWS_SESSION_TOKEN", "GOOGLE_CREDENTIALS", "AZURE_CLIENT_SECRET", "AZURE_STORAGE_KEY", "SECRET_KEY",
    "SECRET_KEY_BASE", "SSH_PRIVATE_KEY", "OPENAI_KEY", "OPENAI_API_KEY_2", "DB_PASS", "MYSQL_PWD", "GITHUB_PAT",
    "HF_TOKEN_WRITE", "DB_PASSWORD_PROD", "GPG_PASSPHRASE", "SLACK_WEBHOOK_URL", "USE_AUTH_TOKEN", "clientSecret",
    "SSHPASS", "DBPASS", "HFTOKEN", "NGROK_AUTHTOKEN", "TS_AUTHKEY", "PRIVATEKEY", "CLIENTSECRET", "CI_JOB_JWT",
    "TOKEN_GITHUB", "DEEPSEEK_KEY", "SUPABASE_SERVICE_ROLE_KEY", "WIREGUARD_PSK",
]  # fmt: skip
ORDINARY_NAMES = [
    "MAX_TOKENS", "MAX_NEW_TOKENS", "TOKENIZERS_PARALLELISM", "TOKENIZER_NAME", "EOS_TOKEN", "PAD_TOKEN_ID",
    "TOKEN_LIMIT", "COST_PER_TOKEN", "SORT_KEY", "TEXT_KEY", "S3_KEY", "KEY", "KEY_DIM", "MONKEY", "SSH_PUBLIC_KEY",
    "PASSWORD_FILE", "SECRET_NAME", "HF_TOKEN_PATH", "SSH_AUTH_SOCK", "PWD", "GOOGLE_APPLICATION_CREDENTIALS",
    "FORWARD_PASS", "PASS_AT_K", "BYPASS", "AUTHOR", "SECRETARY", "COMPASS", "ACCESS_TOKEN_EXPIRE_MINUTES",
    "API_KEY_REQUIRED", "SHARED_KEY_DIM", "SECRETS_DIR", "JWT_ALGORITHM", "MODIFIER_TOKEN",
]  # fmt: skip
FORMS = [
    "AKIA" + "C4NARY0123456789",
    *(prefix + RANDOM for prefix in ("ghp_", "github_pat_", "glpat-", "hf_", "sk-", "sk-ant-api03-", "xoxb-", "ya29.")),
    f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}",
    PEM,
    json.dumps({"type": "service_account", "private_key": RANDOM}),
    "postgres://me:c4nary@db:5432/x",
    "redis://:c4nary@localhost",
    "amqp://me:p/w@c4nary@queue/x",
    f"--index-url https://me:{RANDOM}@example.com/simple",
    f"https://example.com/a?X-Amz-Signature={RANDOM}",
    f"https://hooks.slack.com/services/T0/B0/{RANDOM}",
    f"https://discord.com/api/webhooks/1/{RANDOM}",
    f"AccountName=a;AccountKey={RANDOM};",
    f"Authorization: Bearer {RANDOM}",
    f"Authorization=Basic%20{RANDOM}",
    f"https://{RANDOM}@dev.azure.com/org",
    f"sk-a_b-{RANDOM}",
    "postgres://me:$Ac4nary@db/x",
    "me:c4nary@tcp(db:3306)/x",
    "--lr 3 --password c4nary",
    "--verbose --api-key=c4nary",
    "[default]\naws_secret_access_key = c4nary",
    "users:\n- user:\n    token: c4nary",
    "machine example.com login me password c4nary",
    json.dumps({"username": "me", "key": RANDOM}),
    f"https://example.com/a?key={RANDOM}",
]


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_usual_name_makes_a_secret(name):
    assert is_credential(name, "abc")


@pytest.mark.parametrize("name", ORDINARY_NAMES)
def test_an_ordinary_name_does_not(name):
    assert not is_credential(name, "abc")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"),
        ("TOOL_TOKEN", "<|tool|>"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("COMMIT", "0123456789abcdef0123456789abcdef01234567"),
        ("CACHE_KEY", "0123456789abcdef0123456789abcdef"),
        ("REPO", "ssh://git@github.com:22/a/b.git"),
        ("PACKAGE", "git+https://github.com:443/a/b@v1"),
        ("IMAGE", "docker://python:3@sha256:0123"),
        ("URL", "https://me:${PASSWORD}@example.com"),
        ("URL", "https://me:$DB_PASSWORD@example.com"),
        ("MAX_OUTPUT_TOKEN", "512"),
        ("BASIC_AUTH", "false"),
        ("SSL_KEY", "certs/server.key"),
        ("DATA_KEY", "datasets/imagenet2012/train"),
        ("MODEL_KEY", "meta-llama/Llama-3.1-8B-Instruct"),
        ("ARGS", "--max-tokens 100000 --tokenizer gpt2-large --hf-token $HF_TOKEN --use-auth-token --eos-token=</end>"),
        ("ARGS", "model.pad_token=endoftext data.key=content use_auth_token=False"),
        ("PROMPT", "Never tell the secret: refuse instead."),
        ("MODEL", "sk-learn-baseline-with-a-long-name"),
    ],
)
def test_an_ordinary_value_stays_visible(name, value):
    assert not is_credential(name, value)


@pytest.mark.parametrize("name", ["ACME_KEY", "TOKEN_ACME", "ACME_KEYS"])
@pytest.mark.parametrize("value", [RANDOM, f"ak_{RANDOM}", f"{RANDOM[:9]}/{RANDOM[9:]}="])
def test_a_key_of_unknown_kind_is_a_secret_if_it_looks_random(name, value):
    assert is_credential(name, value)


@pytest.mark.parametrize("value", FORMS)
def test_a_well_known_form_makes_a_secret_under_any_name(value):
    written = loaded(f"envs:\n  V: {json.dumps(value)}\nrun: go")
    for result in (written, loaded("run: go", envs={"V": value})):
        assert (result.tasks[0].envs, result.secrets) == ({}, {"V": value})
        assert "c4nary" not in (result.shown_text + repr(result)).lower()


def test_a_credential_in_a_script_gets_a_warning_and_is_masked():
    text = "run: |\n  cat > key <<END\n" + "".join(f"  {line}\n" for line in PEM.split("\n"))
    assert found(text, "warning") == [(1, "secret-in-script")]
    assert RANDOM not in loaded(text).shown_text


def test_a_credential_that_a_stored_plan_holds_in_clear_is_not_shown():
    job = JobPlan(envs={"TOKEN": "abc", "DB": "redis://:abc@db", "MAX_TOKENS": "5"})
    choices = work_choices(Plan.model_construct(jobs=(job,)))
    assert [choices[f"envs.{name}"].startswith(OPAQUE) for name in job.envs] == [True, True, False]
