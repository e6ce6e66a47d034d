"""The WebSocket API. It has no `$disconnect` route, which could only wake a paused database."""

from aws_cdk import Stack
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_apigatewayv2_integrations import WebSocketLambdaIntegration
from constructs import Construct

from stepwell_infra.aws.access import Access, allow

STAGE = "socket"
_ROUTES = {"$connect": "Connect", "$default": "Message"}


class SocketGateway(Construct):
    """The WebSocket API. It is created before the functions, which need its address.

    `send_to` connects it to its function afterwards.
    """

    def __init__(self, scope: Construct, id: str, deployment: str) -> None:
        super().__init__(scope, id)
        self.api = apigateway.WebSocketApi(self, "Api", api_name=f"{deployment}-socket")
        stack = Stack.of(self)
        self._address = f"{self.api.api_id}.execute-api.{stack.region}.{stack.url_suffix}/{STAGE}"
        self.url = f"wss://{self._address}"

    def push(self) -> Access:
        """Return the access needed to send to clients and to disconnect them."""
        arns = [
            Stack.of(self).format_arn(
                service="execute-api",
                resource=self.api.api_id,
                resource_name=f"{STAGE}/{method}/@connections/*",
            )
            for method in ("POST", "DELETE")
        ]
        endpoint = {"AWS_ENDPOINT_URL_APIGATEWAYMANAGEMENTAPI": f"https://{self._address}"}
        return Access(endpoint) | allow(["execute-api:ManageConnections"], arns)

    def send_to(self, function: lambda_.IFunction, rate: int) -> None:
        """Route messages to the function. Only incoming messages are throttled."""
        throttle = {"ThrottlingRateLimit": rate, "ThrottlingBurstLimit": rate}
        stage = apigateway.CfnStage(
            self,
            "Stage",
            api_id=self.api.api_id,
            stage_name=STAGE,
            auto_deploy=True,
            route_settings=dict.fromkeys(_ROUTES, throttle),
        )
        for key, id in _ROUTES.items():
            route = self.api.add_route(key, integration=WebSocketLambdaIntegration(id, function))
            stage.node.add_dependency(route)
