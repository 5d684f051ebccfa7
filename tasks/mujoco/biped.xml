<mujoco model="biped">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <geom type="capsule" size="0.04" contype="0" conaffinity="0"/>
    <motor ctrlrange="-1 1"/>
    <default class="leg">
      <joint axis="0 1 0" damping="2" armature="0.05"/>
    </default>
    <default class="foot">
      <geom fromto="-0.06 0 0 0.14 0 0" size="0.03" mass="1" contype="1"/>
    </default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="50 1 0.1" conaffinity="1"/>
    <body name="torso" pos="0 0 0.83">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1" ref="0.83"/>
      <joint name="pitch" axis="0 1 0"/>
      <geom fromto="0 0 0 0 0 0.45" size="0.07" mass="12"/>
      <body name="left thigh" pos="0 0.08 0" childclass="leg">
        <joint name="left hip" range="-100 40"/>
        <geom fromto="0 0 0 0 0 -0.4" mass="3"/>
        <body name="left shin" pos="0 0 -0.4">
          <joint name="left knee" range="0 140"/>
          <geom fromto="0 0 0 0 0 -0.4" mass="2"/>
          <body name="left foot" pos="0 0 -0.4">
            <joint name="left ankle" range="-45 45"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
      <body name="right thigh" pos="0 -0.08 0" childclass="leg">
        <joint name="right hip" range="-100 40"/>
        <geom fromto="0 0 0 0 0 -0.4" mass="3"/>
        <body name="right shin" pos="0 0 -0.4">
          <joint name="right knee" range="0 140"/>
          <geom fromto="0 0 0 0 0 -0.4" mass="2"/>
          <body name="right foot" pos="0 0 -0.4">
            <joint name="right ankle" range="-45 45"/>
            <geom class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="left hip" gear="50"/>
    <motor joint="left knee" gear="50"/>
    <motor joint="left ankle" gear="20"/>
    <motor joint="right hip" gear="50"/>
    <motor joint="right knee" gear="50"/>
    <motor joint="right ankle" gear="20"/>
  </actuator>
  <sensor>
    <subtreecom name="centre" body="torso"/>
    <subtreelinvel name="velocity" body="torso"/>
    <framepos name="left foot" objtype="body" objname="left foot"/>
    <framepos name="right foot" objtype="body" objname="right foot"/>
  </sensor>
  <keyframe>
    <key qpos="0 0.8 0  -0.4 0.4 0  0 0.4 -0.4"/>
  </keyframe>
</mujoco>
