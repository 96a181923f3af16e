"""The shipped cluster file, with its placeholders replaced."""

from tests.docs.pages import ROOT

SHIPPED = (ROOT / "ray_cluster.yaml").read_text()


def fill_placeholders(image="ami-0123456789abcdef0", group="sg-0123456789abcdef0"):
    text = SHIPPED.replace("FILL_IN_REGION", "us-east-1").replace("FILL_IN_IMAGE", image)
    return text.replace("FILL_IN_SECURITY_GROUP", group)
