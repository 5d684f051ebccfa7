<mujoco model="arm">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint damping="0.5" armature="0.02"/>
    <geom type="capsule" size="0.03" contype="0" conaffinity="0"/>
    <motor ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <geom fromto="0 0 0 0 0 0.4" size="0.05"/>
    <body name="goal" mocap="true">
      <geom type="sphere" size="0.025" rgba="0.9 0.2 0.2 1"/>
    </body>
    <body name="upper arm" pos="0 0 0.4">
      <joint name="pan" axis="0 0 1"/>
      <joint name="shoulder" axis="0 1 0" range="-120 60"/>
      <geom fromto="0 0 0 0.3 0 0" mass="1"/>
      <body name="forearm" pos="0.3 0 0">
        <joint name="elbow" axis="0 1 0" range="-150 150"/>
        <geom fromto="0 0 0 0.25 0 0" size="0.025" mass="0.6"/>
        <body name="hand" pos="0.25 0 0">
          <joint name="wrist" axis="0 1 0" range="-100 100"/>
          <geom fromto="0 0 0 0.12 0 0" size="0.02" mass="0.3"/>
          <site name="tip" pos="0.12 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="pan" gear="5"/>
    <motor joint="shoulder" gear="15"/>
    <motor joint="elbow" gear="6"/>
    <motor joint="wrist" gear="2"/>
  </actuator>
  <sensor>
    <framepos name="tip" objtype="site" objname="tip"/>
  </sensor>
  <keyframe>
    <key qpos="0 -0.5 1.2 0.3"/>
  </keyframe>
</mujoco>
