"""Ray's local node provider, without the services that take most of a node's start-up time."""

from ray._private import utils
from ray._private.node import Node
from ray.autoscaler._private.fake_multi_node import node_provider

FAKE_HEAD_NODE_ID = node_provider.FAKE_HEAD_NODE_ID
Node.start_log_monitor = Node.start_ray_client_server = lambda self: None
utils.get_dashboard_dependency_error = ImportError  # the node's agent then collects no metrics


class Provider(node_provider.FakeMultiNodeProvider):
    def non_terminated_nodes(self, tag_filters):
        """Omit the nodes whose raylet has exited, as a cloud does, so that they are replaced."""
        with self.lock:
            for node_id, entry in list(self._nodes.items()):
                if "node" in entry and "raylet" in dict(entry["node"].dead_processes()):
                    self.terminate_node(node_id)
            return super().non_terminated_nodes(tag_filters)
