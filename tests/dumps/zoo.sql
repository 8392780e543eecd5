-- A schema with what a restore could get wrong. MySQL and MariaDB both take it.
SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_TRANS_TABLES,NO_AUTO_VALUE_ON_ZERO';
CREATE DATABASE zoo CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci;
USE zoo;
CREATE TABLE keeper (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40), town VARCHAR(40) CHARACTER SET latin1);
CREATE TABLE animal (
  id INT PRIMARY KEY,
  keeper INT,
  name VARCHAR(60),
  photo BLOB,
  tags JSON,
  is_tame BIT(1),
  weight DECIMAL(8, 2),
  grams DECIMAL(12, 0) AS (weight * 1000) STORED,
  size ENUM('small', 'large'),
  fed TIMESTAMP NULL,
  FOREIGN KEY (keeper) REFERENCES keeper (id)
);
CREATE TABLE visit (id INT PRIMARY KEY, guests INT);
CREATE TABLE `odd name` (note TEXT);
CREATE TABLE diary (animal INT);
INSERT INTO keeper VALUES (0, 'nobody', NULL), (1, 'Zoë 🦓', 'Köln');
INSERT INTO animal (id, keeper, name, photo, tags, is_tame, weight, size, fed) VALUES
  (1, 1, 'it''s "a";\n\ttab \\N', X'00FF0D0A275C3B22', '{"é": [1, 2]}', 1, 1.25, 'small', '2024-03-31 01:30:00'),
  (2, 0, 'NULL', '', NULL, 0, NULL, NULL, NULL),
  (3, NULL, '', NULL, '[]', NULL, 0, 'large', NULL);
INSERT INTO visit SELECT 9 * a.id + 3 * b.id + c.id - 12, a.id FROM animal a, animal b, animal c;
INSERT INTO `odd name` VALUES ('ends in CR\r'), ('-- no comment');
CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n;
CREATE VIEW weights AS SELECT id, twice(id) AS doubled, weight FROM animal;
CREATE VIEW heavy AS SELECT id, doubled FROM weights WHERE weight > 1;
CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM diary;
DELIMITER //
CREATE TRIGGER arrives AFTER INSERT ON animal FOR EACH ROW
BEGIN
  INSERT INTO diary VALUES (NEW.id);
  SET @last = 'é';
END//
CREATE PROCEDURE count_visits()
BEGIN
  DECLARE n INT;
  SELECT COUNT(*) INTO n FROM visit;
  SELECT n, 'café';
END//
DELIMITER ;
