"""Put fields that have their own grids and stamps into one lazy Dataset."""

from xpcf.inputs.collection.joining import Collection, Fields, collect, like_fitted

__all__ = ["Collection", "Fields", "collect", "like_fitted"]
