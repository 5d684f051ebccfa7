"""What a MuJoCo model looks like in a pose, as triangles."""

from typing import Any

import mujoco
import numpy as np
from mujoco import mjtCatBit, mjtGeom, mjtObj, mjtVisFlag
from scipy.spatial import ConvexHull

from compare.view.mujoco.raster import Solid
from tasks.settings import Array

Mesh = tuple[Array, Array]  # vertices and faces
TAN = (0.8, 0.6, 0.4, 1.0)


def _rings(latitudes: Array, count: int = 32) -> Array:
    """Points on the unit sphere."""
    around, up = np.meshgrid(np.arange(count) * 2 * np.pi / count, latitudes)
    points = np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)
    return np.stack(points, axis=-1).reshape(-1, 3)


def _hull(points: Array) -> Mesh:
    return points, ConvexHull(points).simplices


SPHERE = _hull(_rings(np.linspace(-1.53, 1.53, 18)))  # none on the equator, where a capsule parts
CYLINDER = _hull(_rings(np.array([-np.pi / 4, np.pi / 4])) * np.sqrt(2))
CUBE = _hull(2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)


def solids(model: Any, data: Any) -> list[tuple[int | None, Solid]]:
    """The geoms, sites and tendons that MuJoCo's viewer shows, each with its body if it has one."""
    options, camera = mujoco.MjvOption(), mujoco.MjvCamera()
    options.geomgroup[3] = model.nskin > 0  # in place of a skin, the geoms that it covers
    options.flags[mjtVisFlag.mjVIS_RANGEFINDER] = False
    pieces = model.nwrap * model.vis.quality.numslices  # of tendons, which may sag
    scene = mujoco.MjvScene(model, model.ngeom + model.nsite + pieces)
    mujoco.mjv_updateScene(model, data, options, None, camera, mjtCatBit.mjCAT_ALL, scene)
    bodies = {int(mjtObj.mjOBJ_GEOM): model.geom_bodyid, int(mjtObj.mjOBJ_SITE): model.site_bodyid}
    return [
        (
            bodies[geom.objtype][geom.objid] if geom.objtype in bodies else None,
            Solid(mesh[0] @ geom.mat.T + geom.pos, mesh[1], _colour(geom.rgba)),
        )
        for geom in scene.geoms[: scene.ngeom]
        if (mesh := _mesh(model, geom))
    ]


def _colour(rgba: Array) -> Array:
    """MuJoCo's default grey would be lost among the grey lines and tiles."""
    return np.array(TAN if tuple(rgba) == (0.5, 0.5, 0.5, 1) else rgba, float)


def _mesh(model: Any, geom: Any) -> Mesh | None:
    """In the geom's own frame. A plane has none."""
    size = geom.size  # a scene gives it along each of the three axes
    match mjtGeom(geom.type):
        case mjtGeom.mjGEOM_SPHERE | mjtGeom.mjGEOM_ELLIPSOID:
            return SPHERE[0] * size, SPHERE[1]
        case mjtGeom.mjGEOM_CAPSULE:
            return SPHERE[0] * size[0] + np.sign(SPHERE[0]) * (0, 0, size[2]), SPHERE[1]
        case mjtGeom.mjGEOM_CYLINDER:
            return CYLINDER[0] * size, CYLINDER[1]
        case mjtGeom.mjGEOM_BOX:
            return CUBE[0] * size, CUBE[1]
        case mjtGeom.mjGEOM_MESH | mjtGeom.mjGEOM_SDF if geom.objtype == int(mjtObj.mjOBJ_GEOM):
            mesh = model.geom_dataid[geom.objid]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
            return vertices.astype(float), faces
        case mjtGeom.mjGEOM_HFIELD:
            return _terrain(model.hfield(geom.dataid))
    return None


def _terrain(field: Any) -> Mesh:
    """A height field, with a skirt round it that goes down to its base."""
    (half_x, half_y, height, base), (rows, columns) = field.size, field.data.shape
    x = np.pad(np.linspace(-half_x, half_x, columns), 1, "edge")
    y = np.pad(np.linspace(-half_y, half_y, rows), 1, "edge")
    z = np.pad(height * field.data, 1, constant_values=-base)
    corners = np.arange(z.size).reshape(z.shape)[:-1, :-1].reshape(-1, 1, 1)
    faces = corners + np.array([[0, 1, len(x) + 1], [0, len(x) + 1, len(x)]])
    vertices = np.stack([*np.meshgrid(x, y), z], axis=-1)
    return vertices.reshape(-1, 3), faces.reshape(-1, 3).astype(np.int32)
